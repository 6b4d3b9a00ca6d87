package console

import (
	"slices"

	"github.com/millrace-go/millrace/admin"
)

type overview struct {
	admin.Status
	Total  admin.Counts
	Charts []chart
	Spans  []span
	Span   span
}

func (v *visit) overview() (page, error) {
	status, err := v.admin.Status(v.ctx)
	if err != nil {
		return page{}, err
	}
	o := overview{Status: status, Total: total(status), Spans: spans[:]}
	which := max(0, slices.IndexFunc(spans[:], func(s span) bool { return s.Name == v.get("span") }))
	o.Span = spans[which]
	v.history.note(status.At, backlog{status.Outbox.Backlog, o.Total.Backlog - status.Outbox.Backlog})
	o.Charts, err = v.history.charts(v.ctx, v.admin, which, status.At)
	return page{template: "overview", Title: "Overview", Data: o}, err
}

// total adds the handlers' counts to the outbox's.
func total(status admin.Status) admin.Counts {
	sum := status.Outbox
	for _, h := range status.Handlers {
		if h.Broker != nil {
			sum.Backlog += *h.Broker
		}
		sum.Backlog += h.Backlog
		sum.Retries += h.Retries
		sum.Poison += h.Poison
		sum.HeldKeys += h.HeldKeys
		sum.OldestSeconds = max(sum.OldestSeconds, h.OldestSeconds)
	}
	return sum
}

// linkTo returns the page on which to look into a concern.
func linkTo(c admin.Concern) string {
	switch {
	case c.Saga != "":
		return link("sagas", nil, "saga", c.Saga, "status", admin.SagaStuck)
	case c.Schedule != "":
		return "schedules#schedule-" + c.Schedule
	case c.Kind == string(admin.AlertPoison) && c.Handler == "":
		return link("poison", nil, "unsent", 1)
	case c.Kind == string(admin.AlertPoison):
		return link("poison", nil, "handler", c.Handler)
	case c.Kind == string(admin.AlertUnresolved):
		return link("prepared", nil, "topic", c.Topic)
	case c.Kind == string(admin.AlertNoInstance), c.Kind == "no_heartbeat":
		return "#instances"
	case c.Kind == "retrying" || c.Kind == "postponed" || c.Kind == string(admin.AlertOverdue):
		return link("waiting", nil, "handler", c.Handler, "troubled", 1)
	case c.Kind == string(admin.AlertLag) || c.Kind == string(admin.AlertUnroutable):
		return link("waiting", nil, "handler", c.Handler, "topic", c.Topic)
	case c.Handler != "":
		return "#handler-" + c.Handler
	case c.Kind == "broker", c.Kind == "config":
		return "#handlers"
	}
	return "#outbox"
}

// HasTenants reports whether any handler lists who is waiting.
func (o overview) HasTenants() bool {
	return slices.ContainsFunc(o.Handlers, func(h admin.HandlerStatus) bool { return len(h.Tenants) > 0 })
}

// HasRuns reports whether any handler has a long run.
func (o overview) HasRuns() bool {
	return slices.ContainsFunc(o.Handlers, func(h admin.HandlerStatus) bool { return len(h.Runs) > 0 })
}
