package resend

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/admin/fleet"
	"github.com/millrace-go/millrace/internal/mask"
	"github.com/millrace-go/millrace/internal/tables"
)

// Reconciliation is what [Fleet.Reconcile] found, and what it could not check.
type Reconciliation struct {
	Gaps      []Gap             `json:"gaps"`
	Unchecked []fleet.Unchecked `json:"unchecked"`

	// checkable has an empty gap for each handler that can be checked, those in the publisher's database first.
	checkable []Gap
}

// Reconcile is [Admin.Reconcile] for the handlers in every database of the fleet. It checks what one service sent,
// or what all sent if publisher is empty. The window is on each publisher's clock.
func (f Fleet) Reconcile(ctx context.Context, publisher string, w Window) (Reconciliation, error) {
	if _, err := f.Member(publisher); err != nil && publisher != "" {
		return Reconciliation{}, err
	}
	sites, unchecked := f.Sites(ctx)
	r := &reconciler{Fleet: f, sites: sites, Reconciliation: Reconciliation{Gaps: []Gap{}, Unchecked: unchecked}}
	for _, s := range sites {
		if publisher == "" || publisher == s.From.Service {
			r.publisher(ctx, s, w)
		}
	}
	if len(r.checkable) == 0 && w.Topic+w.Handler != "" && !slices.ContainsFunc(r.Unchecked, func(u fleet.Unchecked) bool { return u.Unreachable }) {
		return r.Reconciliation, base.NotFound("no handler in the databases of %s keeps an inbox and matches %s", strings.Join(f.Services(), ", "), Window{Topic: w.Topic, Handler: w.Handler})
	}
	return r.Reconciliation, ctx.Err()
}

// Resend is [Admin.Resend] for what [Fleet.Reconcile] finds of one publisher. Each message is recorded in the
// audit log of the database that gets it. Beside the result it returns what could not be checked.
func (f Fleet) Resend(ctx context.Context, publisher string, w Window, b base.Bulk) (total base.Result, unchecked []fleet.Unchecked, err error) {
	scope, err := f.Scope(ctx, publisher)
	from := Admin{scope}
	if err == nil {
		w, err = from.closed(ctx, w)
	}
	if err != nil {
		return total, nil, err
	}
	found, err := f.Reconcile(ctx, publisher, w)
	if err != nil {
		return total, nil, err
	}
	var homes []Admin
	gaps := map[Admin][]Gap{}
	for _, gap := range found.Gaps {
		if total.Matched += gap.Missing; gaps[gap.home] == nil {
			homes = append(homes, gap.home)
		}
		gaps[gap.home] = append(gaps[gap.home], gap)
	}
	plus := func(r base.Result) base.Result {
		return base.Result{Matched: total.Matched, Done: total.Done + r.Done, Skipped: total.Skipped + r.Skipped, Problems: slices.Concat(total.Problems, r.Problems)}
	}
	if report := b.Progress; report != nil {
		b.Progress = func(r base.Result) { report(plus(r)) }
	}
	for _, home := range homes { // one that fails stops no other
		r, failure := Admin{home.As(from.Actor)}.resend(ctx, w, gaps[home], b)
		total, err = plus(r), errors.Join(err, failure)
	}
	if err == nil && w.Handler != "" && len(found.Unchecked) == 0 {
		total.Note, _ = found.checkable[0].whyNotResent(ctx, w, total.Matched) // it is only advice
	}
	return total, found.Unchecked, err
}

type reconciler struct {
	Fleet
	sites []fleet.Site
	Reconciliation
}

func (r *reconciler) note(service, format string, args ...any) {
	fleet.Note(&r.Unchecked, fleet.Unchecked{Service: service, Reason: fmt.Sprintf(format, args...)})
}

// attempt runs one check, and names it if it fails.
func (r *reconciler) attempt(ctx context.Context, what string, check func(context.Context) error, at ...*fleet.Member) bool {
	err := r.WhileUp(ctx, check, at...)
	if err != nil {
		r.Unchecked = append(r.Unchecked, fleet.Unchecked{Service: at[0].Service, Unreachable: true, Reason: fmt.Sprintf("%s could not be checked: %s", what, mask.Secrets(err.Error()))})
	}
	return err == nil
}

func (r *reconciler) publisher(ctx context.Context, from fleet.Site, w Window) {
	name := from.From.Service
	var topics []string
	if !r.attempt(ctx, "what "+name+" sent", func(ctx context.Context) (err error) {
		if w, err = (Admin{from.Scope}).closed(ctx, w); err == nil {
			topics, err = Admin{from.Scope}.rows(w).Topics(ctx, from.Scope.DB.Pool())
		}
		return err
	}, from.From) {
		return
	}
	seen, taken := map[string]bool{}, map[string]bool{} // by queue, and by topic
	for _, at := range append([]fleet.Site{from}, r.sites...) {
		for _, sub := range at.Value {
			local, given := from.Has(sub), slices.Contains(r.Services(), sub.Service)
			if seen[sub.Queue] || given && !r.owner(sub).Has(sub) || !local && given && sub.Service != at.From.Service {
				continue // it is checked in its own service's database
			}
			seen[sub.Queue], taken[sub.Topic] = true, taken[sub.Topic] || from.Reaches(sub)
			if !w.covers(sub) {
				continue
			}
			gap, why := Admin{from.Scope}.gapOf(sub), whyUnchecked(from, sub, given)
			if !local {
				gap.home = Admin{at.Scope}
			}
			if len(r.Members) > 1 {
				gap.Publisher = name
			}
			if why == "" {
				r.checkable = append(r.checkable, gap)
			}
			switch handler := sub.Service + "/" + sub.Handler; {
			case !slices.Contains(topics, sub.Topic):
			case why != "":
				r.note(sub.Service, "handler %s of %s %s", handler, sub.Topic, why)
			default:
				if r.attempt(ctx, "handler "+handler, func(ctx context.Context) error { return gap.count(ctx, w) }, at.From, from.From) && gap.Missing > 0 {
					r.Gaps = append(r.Gaps, gap)
				}
			}
		}
	}
	if len(topics) == 0 || from.Scope.Config.Transport == tables.TransportLocal {
		return
	}
	if unseen := slices.DeleteFunc(topics, func(topic string) bool { return taken[topic] }); len(unseen) > 0 {
		r.note(name, "%s sent %s, and no database that was read has a subscriber: give the subscribers' configs too", name, strings.Join(unseen, ", "))
	}
	r.note("", "any subscriber whose database is not that of %s", strings.Join(r.Services(), " or "))
}

// owner returns the site of the subscription's service. If that did not answer, another service's view of the subscription stands in.
func (r *reconciler) owner(sub tables.Subscription) fleet.Site {
	for _, s := range r.sites {
		if s.From.Service == sub.Service {
			return s
		}
	}
	return fleet.Site{Value: []tables.Subscription{sub}}
}

func whyUnchecked(from fleet.Site, sub tables.Subscription, given bool) string {
	switch {
	case !from.Reaches(sub):
		return "is on another transport than " + from.From.Service
	case !sub.Recorded:
		return "keeps no inbox, so it has no record of what it got"
	case !given && !from.Has(sub):
		return "is in another database, and its service's config was not given"
	}
	return ""
}
