package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
)

// action is a change that a button makes. It has either bulk and start, or one.
type action struct {
	// Done reports the change. For an action on one thing, it is a format that takes the thing's name.
	Verb, Done, Effect string
	Final              bool // it cannot be undone

	bulk  func(*admin.Admin, context.Context, admin.Selection, admin.Bulk) (admin.Result, error)
	start func(*admin.Admin, context.Context, admin.Selection, float64) (admin.Job, error)
	one   func(context.Context, *admin.Admin, *visit) error
	back  string // the page to return to, unless the request names one

	// An action on something other than a message or a handler has these. about names it for a [notice], and ask shows the confirmation.
	about func(*visit) (subject, while string)
	ask   func(*visit, confirmation) error
}

var actions = map[string]action{
	"replay": {
		Verb: "Replay", Done: "Replayed", back: "poison", bulk: (*admin.Admin).Replay, start: (*admin.Admin).StartReplay,
		Effect: "Each goes back, with fresh attempts, to the handler that failed it and to no other. One that fails again returns here.",
	},
	"discard": {
		Verb: "Discard", Done: "Discarded", Final: true, back: "poison", bulk: (*admin.Admin).Discard, start: (*admin.Admin).StartDiscard,
		Effect: "They will never take effect, and later messages of their keys go ahead without them.",
	},
	"pause":  {Done: "Paused %s. Messages already taken will finish.", back: "./", one: toggle((*admin.Admin).Pause, (*admin.Admin).PauseForwarding)},
	"resume": {Done: "Resumed %s.", back: "./", one: toggle((*admin.Admin).Resume, (*admin.Admin).ResumeForwarding)},
	"cancel": {
		Verb: "Cancel", Done: "Cancelled %s.", Final: true, back: "scheduled", Effect: "It is deleted, and no handler will get it.",
		one: func(ctx context.Context, a *admin.Admin, v *visit) error {
			return a.Cancel(ctx, v.get("topic"), v.get("id"))
		},
	},
	"commit": {
		Verb: "Commit", Done: "Committed %s.", Final: true, back: "prepared", one: settle(outbox.Commit),
		Effect: "It is sent to every subscriber. Do this only if the work behind it was done.",
	},
	"rollback": {
		Verb: "Roll back", Done: "Rolled back %s.", Final: true, back: "prepared", one: settle(outbox.Rollback),
		Effect: "It will never be sent. Do this only if the work behind it was not done, and will not be.",
	},
	"recheck": {Done: "Asked for a check of %s.", back: "prepared", one: settle(outbox.Unknown)},

	"retry-undo": {Done: "Asked the saga to retry the undo of %s.", back: "sagas", one: onStep((*admin.Admin).RetryUndo), about: (*visit).aboutStep},
	"mark-undone": {
		Verb: "Mark as undone", Done: "Asked the saga to take %s as undone.", Final: true, back: "sagas",
		one: onStep((*admin.Admin).MarkUndone), about: (*visit).aboutStep, ask: (*visit).askAboutStep,
		Effect: "Do this only if you have undone the step by hand. The saga then undoes its earlier steps. An undo that is still on its way is not withdrawn, so it can still run.",
	},

	"pause-schedule": ofSchedule(action{Done: "Paused %s."}, onSchedule((*admin.Admin).PauseCron)),
	"resume-schedule": ofSchedule(action{
		Verb: "Resume", Done: "Resumed %s.", Effect: "It catches up on the ticks that are due, as it does after downtime. If you want none of them, go back and skip them first.",
	}, onSchedule((*admin.Admin).ResumeCron)),
	"skip-schedule": ofSchedule(action{
		Verb: "Skip ticks of", Done: "Dropped the due ticks of %s.", Final: true, Effect: "The ticks from the first due one until now will not be published.",
	}, skipTicks),
	"fire-schedule": ofSchedule(action{
		Verb: "Fire", Done: "Asked an instance to publish a tick of %s.", Final: true, Effect: "A running instance publishes one extra tick to every subscriber, even during a pause.",
	}, fireTick),
	"remove-schedule": ofSchedule(action{
		Verb: "Remove", Done: "Removed %s.", Final: true,
		Effect: "Its due ticks and any pause are forgotten. If an instance registers it again, it starts with the next tick after that.",
	}, onSchedule((*admin.Admin).RemoveCron)),
}

func toggle(handler func(*admin.Admin, context.Context, string) error, forwarding func(*admin.Admin, context.Context) error) func(context.Context, *admin.Admin, *visit) error {
	return func(ctx context.Context, a *admin.Admin, v *visit) error {
		if v.get("outbox") != "" {
			return forwarding(a, ctx)
		}
		return handler(a, ctx, v.get("handler"))
	}
}

func settle(decision outbox.Decision) func(context.Context, *admin.Admin, *visit) error {
	return func(ctx context.Context, a *admin.Admin, v *visit) error {
		return a.Settle(ctx, v.get("topic"), v.get("id"), decision)
	}
}

var errNoAction = problem{http.StatusBadRequest, "there is no such action"}

type confirmation struct {
	action
	groups
	// Entries are the first of those that a bulk action would touch. Message is the one that any other action would.
	Entries      []poison.Entry
	Message      *admin.Log
	Target, Back string
}

// confirm shows what an action would touch. Its form reaches no entry newer than those shown.
func (v *visit) confirm() error {
	do := actions[v.get("do")]
	if do.Verb == "" {
		return errNoAction
	}
	c := confirmation{action: do, Target: link("act", v.r.Form), Back: v.back(do.back)}
	if do.ask != nil {
		return do.ask(v, c)
	}
	if do.bulk == nil {
		return v.confirmOne(c)
	}
	s, err := v.selection()
	if err != nil {
		return err
	}
	dry, err := do.bulk(v.admin, v.r.Context(), s, admin.Bulk{DryRun: true})
	if err != nil {
		return err
	}
	if dry.Matched == 0 {
		return problem{http.StatusConflict, "already done: " + resolvedByOthers}
	}
	if dry.Skipped > 0 {
		return problem{http.StatusConflict, strings.Join(slices.Insert(dry.Problems, 0, "choose only entries that are still open:"), "\n")}
	}
	s.Through, s.State = dry.Through, ""
	if c.groups, err = v.readGroups(s, 5); err != nil {
		return err
	}
	s.Limit = 10
	if c.Entries, err = v.admin.Poison(v.r.Context(), s); err != nil {
		return err
	}
	c.Entries = c.Entries[:min(len(c.Entries), s.Limit)]
	c.Target = link("act", v.r.Form, "through", dry.Through)
	return v.show("confirm", page{Title: fmt.Sprintf("%s %s?", do.Verb, plural(c.Total, "message")), Data: c})
}

func (v *visit) confirmOne(c confirmation) error {
	logs, err := v.admin.Trace(v.r.Context(), v.get("id"))
	if err != nil {
		return err
	}
	c.Message = &logs[max(0, slices.IndexFunc(logs, func(l admin.Log) bool { return l.Topic == v.get("topic") }))]
	return v.show("confirm", page{Title: c.Verb + " this message?", Data: c})
}

func (v *visit) act() error {
	name, a := v.get("do"), v.admin.As(v.operator)
	do, ok := actions[name]
	if !ok {
		return errNoAction
	}
	if do.bulk == nil {
		return v.actOnOne(a, do)
	}
	s, err := v.selection()
	rate, rateErr := v.number("rate")
	if err := cmp.Or(err, rateErr); err != nil {
		return err
	}
	return v.startJob(do, s, float64(rate))
}

const resolvedByOthers = "none of those entries is open any more. The audit log says who resolved them"

// noneOpen reports false if it cannot tell.
func (v *visit) noneOpen(s admin.Selection) bool {
	s.State = poison.Open
	entries, err := v.admin.Poison(v.r.Context(), s)
	return err == nil && !slices.ContainsFunc(entries, func(e poison.Entry) bool { return e.State == poison.Open })
}

func (v *visit) actOnOne(a *admin.Admin, do action) error {
	changed, err := a.Changed(func(a *admin.Admin) error { return do.one(v.r.Context(), a, v) })
	if do.about != nil && (errors.Is(err, admin.ErrRefused) || errors.Is(err, admin.ErrNotFound)) { // its state changes by itself, so the page was out of date
		return v.announce(v.back(do.back), notice{Tone: "warn", Text: "Nothing was changed: " + err.Error() + "."})
	}
	if err != nil {
		return err
	}
	var n notice
	subject := "message " + v.get("id")
	if v.get("id") == "" { // a pause, or its end: the banner lasts as long as the state does
		subject, n.While = "handler "+v.get("handler"), v.get("do")+"d-"+v.get("handler")
	}
	if v.get("outbox") != "" {
		subject = "forwarding"
	}
	if do.about != nil {
		subject, n.While = do.about(v)
	}
	if n.Tone, n.Text = "good", fmt.Sprintf(do.Done, subject); !changed {
		n.Tone, n.Text = "warn", "Already done: nothing was changed for "+subject+"."
	}
	return v.announce(v.back(do.back), n)
}
