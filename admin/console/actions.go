package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
)

// action is a change that a button makes. It has bulk, or else [visit.perform] makes it.
type action struct {
	// Done reports the change. For an action on one thing, it is a format that takes the thing's name.
	Verb, Done, Effect string
	Final              bool // it cannot be undone

	bulk func(*admin.Admin, context.Context, admin.Selection, admin.Bulk) (admin.Result, error)
	// back is the page to return to, unless the request names one. It lists what the action is about.
	back string
}

var actions = map[string]action{
	"replay": {
		Verb: "Replay", Done: "Replayed", back: "poison", bulk: (*admin.Admin).Replay,
		Effect: "Each goes back, with fresh attempts, to the handler that failed it and to no other. One that fails again returns here.",
	},
	"discard": {
		Verb: "Discard", Done: "Discarded", Final: true, back: "poison", bulk: (*admin.Admin).Discard,
		Effect: "A discard counts only for the handler that failed. That drops any later copy, and goes on with the next messages of the key.",
	},
	"pause":  {Done: "Paused %s. Messages already taken will finish.", back: "./"},
	"resume": {Done: "Resumed %s.", back: "./"},
	"cancel": {Verb: "Cancel", Done: "Cancelled %s.", Final: true, back: "scheduled", Effect: "What is shown here is deleted, and no handler will get it."},
	doCancelRun: {
		Verb: "Cancel", Final: true, back: "./",
		Effect: "Its run is stopped, and it never runs at this handler again. Its transaction rolls back, but what it has done elsewhere stays, and no compensation runs. Later messages of its key go ahead.",
	},
	"commit": {
		Verb: "Commit", Done: "Committed %s.", Final: true, back: "prepared",
		Effect: "It is sent to every subscriber. Do this only if the work behind it was done.",
	},
	"rollback": {
		Verb: "Roll back", Done: "Rolled back %s.", Final: true, back: "prepared",
		Effect: "It will never be sent. Do this only if the work behind it was not done, and will not be.",
	},
	"recheck": {Done: "Asked for a check of %s.", back: "prepared"},

	"retry-undo": {Verb: "Retry the undo", Done: "Sent %s.", back: "sagas", Effect: "The saga sends the undo of the stuck step again."},
	"give-up":    {Verb: "Give up", Done: "Sent %s.", Final: true, back: "sagas", Effect: "The saga undoes the steps that have begun, last first, and then runs its OnUndone. What it waited for is then too late."},
	"fire-timer": {Verb: "Fire now", Done: "Sent %s.", Final: true, back: "sagas", Effect: "The saga does what it would do when the time has come. The deadline of a step starts the undoing, and that of an undo makes it stuck."},
	"mark-undone": {
		Verb: "Mark as undone", Done: "Sent %s.", Final: true, back: "sagas",
		Effect: "Do this only if you have undone the step by hand. The saga then undoes its earlier steps. An undo that is still on its way is not withdrawn, so it can still run.",
	},

	"pause-schedule": {Done: "Paused %s.", back: "schedules"},
	"resume-schedule": {
		Verb: "Resume", Done: "Resumed %s.", back: "schedules",
		Effect: "It catches up on the ticks that are due, as it does after downtime. If you want none of them, go back and skip them first.",
	},
	"skip-schedule": {
		Verb: "Skip ticks of", Done: "Dropped the due ticks of %s.", Final: true, back: "schedules",
		Effect: "The ticks from the first due one until now will not be published.",
	},
	"fire-schedule": {
		Verb: "Fire", Done: "Asked an instance to publish a tick of %s.", Final: true, back: "schedules",
		Effect: "A running instance publishes one extra tick to every subscriber, even during a pause.",
	},
	"remove-schedule": {
		Verb: "Remove", Done: "Removed %s.", Final: true, back: "schedules",
		Effect: "Its due ticks and any pause are forgotten. If an instance registers it again, it starts with the next tick after that.",
	},
}

// perform makes a change to one thing.
func (v *visit) perform(a *admin.Admin) error {
	topic, id, schedule := v.get("topic"), v.get("id"), v.get("schedule")
	switch v.get("do") {
	case "pause":
		if v.get("outbox") != "" {
			return a.PauseForwarding(v.ctx)
		}
		return a.Pause(v.ctx, v.get("handler"))
	case "resume":
		if v.get("outbox") != "" {
			return a.ResumeForwarding(v.ctx)
		}
		return a.Resume(v.ctx, v.get("handler"))
	case "cancel":
		if l, err := v.log(); err == nil && v.get("copies") != "" && len(l.Unsent) > 0 && v.get("copies") != strconv.Itoa(len(l.Unsent)) {
			return problem{http.StatusConflict, "the messages with this id have changed since you were asked: look at them again"}
		}
		return a.Cancel(v.ctx, topic, id)
	case "commit":
		return a.Settle(v.ctx, topic, id, outbox.Commit)
	case "rollback":
		return a.Settle(v.ctx, topic, id, outbox.Rollback)
	case "recheck":
		return a.Settle(v.ctx, topic, id, outbox.Unknown)
	case "retry-undo", "mark-undone", "give-up", "fire-timer":
		f, r, _ := v.sagaRequest() // one instance needs no other filter
		return a.AskSaga(v.ctx, f.Saga, id, r)
	case "pause-schedule":
		return a.PauseCron(v.ctx, schedule)
	case "resume-schedule":
		return a.ResumeCron(v.ctx, schedule)
	case "remove-schedule":
		return a.RemoveCron(v.ctx, schedule)
	case "skip-schedule":
		_, err := a.SkipCron(v.ctx, schedule)
		return err
	case "fire-schedule":
		return fireTick(a, v)
	}
	return errNoAction
}

var errNoAction = problem{http.StatusBadRequest, "there is no such action"}

type confirmation struct {
	action
	groups
	// Entries are the first of those that a bulk action would touch. Message is the one that any other action would.
	Entries []poison.Entry
	Message *admin.Log
	// Note says who is affected.
	Note         string
	Target, Back string
}

// confirm shows what an action would touch. Its form reaches no entry newer than those shown.
func (v *visit) confirm() (page, error) {
	do := actions[v.get("do")]
	if do.Verb == "" {
		return page{}, errNoAction
	}
	c := confirmation{action: do, Target: link("act", v.r.Form), Back: v.back(do.back)}
	switch {
	case do.back == "sagas":
		return v.askAboutSagas(c)
	case do.back == "schedules":
		return v.askAboutSchedule(c)
	case do.bulk == nil:
		return v.confirmOne(c)
	}
	s, err := v.selection()
	if err != nil {
		return page{}, err
	}
	dry, err := do.bulk(v.admin, v.ctx, s, admin.Bulk{DryRun: true})
	if err != nil {
		return page{}, err
	}
	if dry.Matched == 0 {
		return page{}, problem{http.StatusConflict, "already done: " + resolvedByOthers}
	}
	if dry.Skipped > 0 {
		return page{}, problem{http.StatusConflict, strings.Join(slices.Insert(dry.Problems, 0, "choose only entries that are still open:"), "\n")}
	}
	if s.Through, s.State, c.Note = dry.Through, "", dry.Note; len(s.IDs) > 0 && strings.HasPrefix(c.Back, "entries") {
		c.Back = relinked(c.Back, "ticked", strings.Join(v.r.Form["entry"], " "))
	}
	if c.groups, err = v.readGroups(s, 5); err != nil {
		return page{}, err
	}
	s.Limit = 10
	if c.Entries, err = v.admin.Poison(v.ctx, s); err != nil {
		return page{}, err
	}
	c.Entries = c.Entries[:min(len(c.Entries), s.Limit)]
	c.Target = link("act", v.r.Form, "through", dry.Through)
	return page{template: "confirm", Title: fmt.Sprintf("%s %s?", do.Verb, plural(c.Total, "message")), Data: c}, nil
}

// log returns the message that the request names.
func (v *visit) log() (admin.Log, error) {
	logs, err := v.admin.Trace(v.ctx, v.get("id"))
	if i := slices.IndexFunc(logs, func(l admin.Log) bool { return l.Topic == cmp.Or(v.get("topic"), l.Topic) }); i >= 0 {
		return logs[i], nil
	}
	return admin.Log{}, cmp.Or[error](err, problem{http.StatusNotFound, "that topic has no message with this id"})
}

func (v *visit) confirmOne(c confirmation) (page, error) {
	l, err := v.log()
	if err != nil {
		return page{}, err
	}
	cancels, title, can := v.get("do") == "cancel", c.Verb+" this message?", l.Can.Settle
	if cancels {
		can = l.Can.Cancel
	} else if v.get("do") == doCancelRun {
		i := slices.IndexFunc(l.Handlers, func(o admin.Outcome) bool { return o.Name(v.admin.Service()) == v.get("handler") })
		if can = i >= 0; can {
			can, l.State = l.Handlers[i].CanCancel, l.Handlers[i].State
		}
	}
	if !can {
		return page{}, problem{http.StatusConflict, fmt.Sprintf("too late to %s message %s: it is %s", strings.ToLower(c.Verb), l.ID, l.State)}
	}
	if c.Message = &l; cancels {
		if c.Target = link("act", v.r.Form, "copies", len(l.Unsent)); len(l.Unsent) > 1 {
			c.Total, title = len(l.Unsent), fmt.Sprintf("Cancel %d messages that have one id?", len(l.Unsent))
		}
	}
	return page{template: "confirm", Title: title, Data: c}, nil
}

func (v *visit) act() (page, error) {
	do := actions[v.get("do")]
	switch {
	case do.bulk != nil:
		return v.startJob(do, nil)
	case do.back == "sagas" && v.get("id") == "":
		return v.askSagas()
	case v.get("do") == doCancelRun:
		return v.cancelRun(do)
	}
	changed, err := v.admin.As(v.operator).Changed(v.perform)
	movesByItself, typed := do.back == "sagas" || do.back == "schedules", strings.TrimSpace(v.get("tick")) != ""
	if movesByItself && !typed && (errors.Is(err, admin.ErrRefused) || errors.Is(err, admin.ErrNotFound)) {
		return v.unchanged(v.back(do.back), err)
	} else if err != nil {
		return page{}, err
	}
	subject, while := v.subject(do)
	if n := v.get("copies"); n != "" && n != "1" && changed {
		subject = plural(n, "message") + " with the id " + v.get("id")
	}
	if !changed {
		return v.announce(v.back(do.back), notice{Tone: "warn", Text: "Already done: nothing was changed for " + subject + ".", While: while})
	}
	return v.announce(v.back(do.back), notice{Tone: "good", Text: fmt.Sprintf(do.Done, subject), While: while})
}

// subject names what an action is about. The banner of a pause, or of its end, lasts while the state does: see [notice].
func (v *visit) subject(do action) (subject, while string) {
	switch verb, _, _ := strings.Cut(v.get("do"), "-"); {
	case do.back == "sagas":
		f, r, _ := v.sagaRequest()
		return fmt.Sprintf("the request to %s (%s %s)", r, f.Saga, f.ID), ""
	case do.back == "schedules" && (verb == "pause" || verb == "resume"):
		return "schedule " + v.get("schedule"), verb + "d-" + v.get("schedule")
	case do.back == "schedules":
		return "schedule " + v.get("schedule"), ""
	case do.back != "./":
		return "message " + v.get("id"), ""
	case v.get("outbox") != "":
		return "forwarding", verb + "d-"
	default:
		return "handler " + v.get("handler"), verb + "d-" + v.get("handler")
	}
}

const resolvedByOthers = "none of those entries is open any more. The audit log says who resolved them"

const doCancelRun = "cancel-run"

// cancelRun says what came of the cancel, which is not always what was asked for.
func (v *visit) cancelRun(do action) (page, error) {
	handler, id := v.get("handler"), v.get("id")
	o, err := v.admin.As(v.operator).CancelRun(v.ctx, handler, id)
	result := notice{Tone: "good", Text: fmt.Sprintf("Cancelled message %s at %s.", id, handler)}
	switch {
	case errors.Is(err, admin.ErrRefused):
		result = notice{Tone: "warn", Text: "Not cancelled: " + err.Error() + "."}
	case err != nil:
		return page{}, err
	case o.State != admin.Cancelled:
		result = notice{Tone: "warn", Text: fmt.Sprintf("Message %s at %s: %s.", id, handler, o.Note)}
	}
	return v.announce(v.back(do.back), result)
}
