package router

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// A rename changes only the name in the code. The database and the broker keep the first name for good.
// So nothing has to move, and old and new instances agree during a deploy and after a rollback.

// Formerly renames a handler, or a saga. Pass the name that it first ran under, and keep the option for good.
// Its queue, inbox, poison, idempotency keys and metrics stay under that name. Operators and the config can use either.
func Formerly(name string) HandlerOption {
	return func(h *handler) { h.renamed, h.name = cmp.Or(h.renamed, h.name), name }
}

// Beside says that a handler is new, and not one of these handlers renamed. It is needed only at the first registration,
// for each handler of the same topic that the service has and this process lacks.
// It takes names so that it cannot hide a later rename of the handler itself.
func Beside(handlers ...string) HandlerOption {
	return func(h *handler) { h.beside = append(h.beside, handlers...) }
}

// StoredName returns the name that the database has for a handler with this name and these options.
func StoredName(name string, opts ...HandlerOption) string {
	h := &handler{name: name}
	for _, opt := range opts {
		opt(h)
	}
	return h.name
}

// Formerly renames a topic, or an event of a stream. Pass the name that it was first published under, and keep the call for good.
// Messages still travel under that name, so other services need not change. The config and [Topic.Name] have that name too.
func (t Topic[T]) Formerly(name string) Topic[T] {
	if t.isEvent {
		t.event = name
	} else {
		t.renamed, t.name = cmp.Or(t.renamed, t.name), name
	}
	return t
}

// Formerly renames a stream, as [Topic.Formerly] does a topic.
func (s Stream) Formerly(name string) Stream {
	s.renamed, s.name = cmp.Or(s.renamed, s.name), name
	return s
}

// configOf returns a handler's settings. Those of the broker must stay under the stored name, which is all that the CLI knows.
func (r *Router) configOf(h *handler) (HandlerConfig, error) {
	stored := r.cfg.handler(h.name)
	cfg, found := r.cfg.Handlers[h.renamed]
	if !found {
		return stored, nil
	}
	usual := r.cfg.handler("")
	if cfg.Queue != usual.Queue && cfg.Queue != stored.Queue || cfg.Group != usual.Group && cfg.Group != stored.Group {
		return cfg, fmt.Errorf("the broker knows it as %s: keep its queue and group under handlers.%[1]s in the config", h.name)
	}
	cfg.Queue, cfg.Group = stored.Queue, stored.Group
	return cfg, nil
}

// subscriptions returns those of all the service's handlers.
func (r *Router) subscriptions(ctx context.Context) (subs []tables.Subscription, err error) {
	err = r.db().ReadPrimary(ctx, func(ctx context.Context, s sqldb.Querier) (err error) {
		subs, err = tables.Subscriptions.OfHandlers(ctx, s, r.cfg.Service, "")
		return err
	})
	return subs, err
}

// refuseRenames fails for a handler that may be another one under a new name. With an empty inbox it would repeat that one's effects.
func (r *Router) refuseRenames(ctx context.Context, subs []tables.Subscription) error {
	var errs []error
	for _, h := range r.handlers {
		registered := slices.ContainsFunc(subs, func(sub tables.Subscription) bool { return sub.Handler == h.name })
		for _, sub := range subs {
			switch {
			case sub.Handler == h.renamed:
				errs = append(errs, fmt.Errorf("handler %q has run under that name, so Formerly would drop its inbox: remove Formerly", h.renamed))
			case registered || r.handlerNamed(sub.Handler) != nil:
			case sub.Renamed == h.name:
				errs = append(errs, fmt.Errorf("handler %q is stored as %q: give it router.Formerly(%[2]q), and keep that for good", h.name, sub.Handler))
			case sub.Topic == h.topic:
				errs = append(errs, r.requireOther(ctx, h, sub))
			}
		}
	}
	return errors.Join(errs...)
}

// requireOther fails unless the new handler says that it is not the absent one.
func (r *Router) requireOther(ctx context.Context, h *handler, absent tables.Subscription) error {
	if slices.Contains(h.beside, absent.Handler) || absent.Renamed != "" && slices.Contains(h.beside, absent.Renamed) {
		return nil
	}
	if h.cfg.Backfill > 0 { // unless the absent one had it too: then it may have come along with a rename
		if earlier, err := tables.Backfills.Get(ctx, r.db().Pool(), absent.Queue); earlier == nil {
			return err
		}
	}
	return fmt.Errorf("handler %q is new, and this process lacks the service's handler %q of topic %s. "+
		"If it is that handler renamed, give it router.Formerly(%[2]q), or give a renamed saga its old name in that way. "+
		"If it is another handler, give it router.Beside(%[2]q)", cmp.Or(h.renamed, h.name), absent.Handler, h.topic)
}

// refuseRenamedSchedules fails for a schedule that may be another one under a new name. During the deploy both would publish each tick.
func (r *Router) refuseRenamedSchedules(ctx context.Context) error {
	if len(r.schedules) == 0 {
		return nil
	}
	return r.db().ReadPrimary(ctx, func(ctx context.Context, q sqldb.Querier) error {
		rows, err := tables.Schedules.All(ctx, q, r.cfg.Service)
		for _, s := range r.schedules {
			if slices.ContainsFunc(rows, func(row tables.Schedule) bool { return row.Name == s.Name }) {
				continue
			}
			for _, row := range rows {
				if _, here := r.schedulesBeside[row.Name]; !here && row.Topic == s.Topic && !slices.Contains(r.schedulesBeside[s.Name], row.Name) {
					return fmt.Errorf("schedule %q is new, and this process lacks the service's schedule %q of topic %s. If it is that schedule renamed, "+
						"give it router.FormerSchedule(%[2]q). If it is another schedule, give it router.BesideSchedule(%[2]q)", s.Name, row.Name, s.Topic)
				}
			}
		}
		return err
	})
}
