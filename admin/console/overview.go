package console

import (
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/defaults"
)

type overview struct {
	admin.Status
	Total    admin.Counts
	Concerns []concern
	Charts   []chart
	Spans    []span
	Span     span
}

// concern is something that needs an operator.
type concern struct{ Tone, Subject, Text, Detail, Link, Label string }

func (v *visit) overview() error {
	status, err := v.admin.Status(v.r.Context())
	if err != nil {
		return err
	}
	o := overview{Status: status, Total: status.Outbox, Spans: spans[:]}
	o.review("", status.Outbox, status.ForwardingPaused)
	for _, h := range status.Handlers {
		if h.Broker != nil {
			o.Total.Backlog += *h.Broker
		}
		o.Total.Backlog += h.Backlog
		o.Total.Retries += h.Retries
		o.Total.Poison += h.Poison
		o.Total.HeldKeys += h.HeldKeys
		o.Total.OldestSeconds = max(o.Total.OldestSeconds, h.OldestSeconds)
		o.review(h.Handler, h.Counts, h.Paused)
		if h.Breaker != nil {
			o.Concerns = append(o.Concerns, concern{Tone: "bad", Subject: h.Handler, Text: "has had an open breaker for " + length(status.At.Sub(h.Breaker.Since)), Detail: h.Breaker.Error})
		}
		if h.SubscribeError != "" {
			o.Concerns = append(o.Concerns, concern{Tone: "bad", Subject: h.Handler, Text: "cannot subscribe to the transport", Detail: h.SubscribeError})
		}
	}
	if status.BrokerError != "" {
		o.Concerns = append(o.Concerns, concern{Tone: "warn", Subject: "The broker", Text: "did not answer, so its backlog is not counted", Detail: status.BrokerError})
	}
	slices.SortStableFunc(o.Concerns, func(a, b concern) int { return strings.Compare(a.Tone, b.Tone) }) // bad, then warn

	which := max(0, slices.IndexFunc(spans[:], func(s span) bool { return s.Name == v.get("span") }))
	o.Span = spans[which]
	v.history.note(status.At, backlog{status.Outbox.Backlog, o.Total.Backlog - status.Outbox.Backlog})
	if o.Charts, err = v.history.charts(v.r.Context(), v.admin, which, status.At); err != nil {
		return err
	}
	return v.show("overview", page{Title: "Overview", Data: o})
}

// review notes what is wrong with a handler, or with the outbox.
func (o *overview) review(handler string, n admin.Counts, paused bool) {
	subject, poison := handler, link("poison", nil, "handler", handler)
	if handler == "" {
		subject, poison = "The outbox", link("poison", nil, "unsent", 1)
	}
	add := func(c concern) {
		c.Subject = subject
		o.Concerns = append(o.Concerns, c)
	}
	if n.Poison > 0 {
		text := "has " + plural(n.Poison, "poison message")
		if n.HeldKeys > 0 {
			text += fmt.Sprintf(", and %s on hold with %s waiting behind", plural(n.HeldKeys, "key"), comma(n.Blocked))
		}
		add(concern{Tone: "bad", Text: text, Detail: n.LastError, Link: poison, Label: "Review"})
	}
	if n.Overdue > 0 {
		add(concern{Tone: "bad", Text: "is still running " + plural(n.Overdue, "message") + " after the timeout"})
	}
	if n.Postponed > 0 {
		add(concern{Tone: "warn", Text: "has postponed " + plural(n.Postponed, "message"), Detail: n.LastError})
	}
	if n.Unroutable > 0 {
		add(concern{Tone: "warn", Text: "has " + plural(n.Unroutable, "message") + " that nobody subscribes to"})
	}
	switch {
	case paused:
		add(concern{Tone: "warn", Text: "is paused"})
	case n.Lag() > defaults.AlertLag:
		add(concern{Tone: "warn", Text: "is behind: its oldest message has waited " + length(n.Lag())})
	}
}
