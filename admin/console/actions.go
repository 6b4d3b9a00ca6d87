package console

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/outbox"
)

// action is a change that a button makes. It has either bulk or one.
type action struct {
	Verb, Done, Effect string
	Final              bool // it cannot be undone

	bulk func(*admin.Admin, context.Context, admin.Selection, admin.Bulk) (admin.Result, error)
	one  func(context.Context, *admin.Admin, *visit) error
	back string // the page to return to
}

var actions = map[string]action{
	"replay": {
		Verb: "Replay", Done: "Replayed", back: "poison", bulk: (*admin.Admin).Replay,
		Effect: "Each goes back, with fresh attempts, to the handler that failed it and to no other. One that fails again returns here.",
	},
	"discard": {
		Verb: "Discard", Done: "Discarded", Final: true, back: "poison", bulk: (*admin.Admin).Discard,
		Effect: "They will never take effect, and later messages of their keys go ahead without them.",
	},
	"pause":  {Done: "Paused. Messages already taken will finish.", back: "./", one: toggle((*admin.Admin).Pause, (*admin.Admin).PauseForwarding)},
	"resume": {Done: "Resumed.", back: "./", one: toggle((*admin.Admin).Resume, (*admin.Admin).ResumeForwarding)},
	"cancel": {
		Verb: "Cancel", Done: "Cancelled.", Final: true, back: "scheduled", Effect: "It is deleted, and no handler will get it.",
		one: func(ctx context.Context, a *admin.Admin, v *visit) error {
			return a.Cancel(ctx, v.get("topic"), v.get("id"))
		},
	},
	"commit": {
		Verb: "Commit", Done: "Committed.", Final: true, back: "prepared", one: settle(outbox.Commit),
		Effect: "It is sent to every subscriber. Do this only if the work behind it was done.",
	},
	"rollback": {
		Verb: "Roll back", Done: "Rolled back.", Final: true, back: "prepared", one: settle(outbox.Rollback),
		Effect: "It will never be sent. Do this only if the work behind it was not done, and will not be.",
	},
	"recheck": {Done: "Its checks have started again.", back: "prepared", one: settle(outbox.Unknown)},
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
	Target, Back string
}

// confirm shows what an action would touch. Its form reaches no entry newer than those shown.
func (v *visit) confirm() error {
	do := actions[v.get("do")]
	if do.Verb == "" {
		return errNoAction
	}
	c := confirmation{action: do, Target: link("act", v.r.Form), Back: do.back}
	if do.bulk == nil {
		return v.show("confirm", page{Title: do.Verb + " this message?", Data: c})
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
		return problem{http.StatusConflict, "none of those entries is open any more: the audit log says who resolved them"}
	}
	if dry.Skipped > 0 {
		return problem{http.StatusConflict, strings.Join(slices.Insert(dry.Problems, 0, "choose only entries that are still open:"), "\n")}
	}
	s.Through, s.State = dry.Through, ""
	if c.groups, err = v.readGroups(s, 5); err != nil {
		return err
	}
	c.Target = link("act", v.r.Form, "through", dry.Through)
	return v.show("confirm", page{Title: fmt.Sprintf("%s %s?", do.Verb, plural(c.Total, "message")), Data: c})
}

func (v *visit) act() error {
	name, a := v.get("do"), v.admin.As(v.operator)
	do, ok := actions[name]
	if !ok {
		return errNoAction
	}
	if do.bulk == nil {
		if err := do.one(v.r.Context(), a, v); err != nil {
			return err
		}
		return v.redirect(link(do.back, nil, "done", name))
	}
	s, err := v.selection()
	rate, rateErr := v.number("rate")
	if err := cmp.Or(err, rateErr); err != nil {
		return err
	}
	result, err := do.bulk(a, v.r.Context(), s, admin.Bulk{Rate: float64(rate)})
	progress := fmt.Sprintf("%s %s of %s", strings.ToLower(do.Done), comma(result.Done), plural(result.Matched, "message"))
	switch {
	case err != nil && result.Done > 0:
		return fmt.Errorf("%s, and then: %w", progress, err)
	case err != nil:
		return err
	case result.Skipped > 0:
		return problem{http.StatusConflict, strings.Join(slices.Insert(result.Problems, 0, progress+", and skipped the rest:"), "\n")}
	}
	return v.redirect(link(do.back, nil, "done", name, "n", result.Done))
}

// notice words the outcome of the action that led to this page. A link cannot put words of its own there.
func (v *visit) notice() string {
	do := actions[v.get("done")]
	if n, _ := v.number("n"); do.bulk != nil {
		return do.Done + " " + plural(n, "message") + "."
	}
	return do.Done
}
