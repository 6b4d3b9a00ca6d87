package admin

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/millrace-go/millrace/internal/tables"
)

// A Concern is something in a [Status] that needs an operator. Subject and Text make one sentence.
type Concern struct {
	// Kind is an [AlertKind], or one of "retrying", "postponed", "paused", "backfill", "no_heartbeat", "broker", "broker_backlog", "no_id" and "config".
	Kind string `json:"kind"`
	// Serious says that it is a failure, and not only a wait.
	Serious bool `json:"serious"`
	// Handler or Topic is set if the concern is about one.
	Handler string `json:"handler,omitempty"`
	Topic   string `json:"topic,omitempty"`
	// Schedule is set if the concern is about one.
	Schedule string `json:"schedule,omitempty"`
	// Saga is set if the concern is about one.
	Saga    string `json:"saga,omitempty"`
	Subject string `json:"subject"`
	Text    string `json:"text"`
	// Detail is the error behind it, if any.
	Detail string `json:"detail,omitempty"`
}

// concerns gathers the concerns about one subject after another.
type concerns struct {
	now   time.Time
	about Concern
	found []Concern
}

func (s Status) concerns() []Concern {
	c := &concerns{now: s.At, found: []Concern{}}
	c.ofPresence(s)
	c.ofSchedules(s.Cron)
	c.about = Concern{Subject: "The outbox"}
	c.ofQueue(s.Outbox, s.ForwardingPause, "")
	for _, t := range s.Topics {
		c.about = Concern{Subject: "Topic " + t.Topic, Topic: t.Topic}
		c.ofTopic(t)
	}
	for _, h := range s.Handlers {
		c.about = Concern{Subject: h.Handler, Handler: h.Handler}
		c.ofHandler(h)
	}
	for _, saga := range s.Sagas {
		c.ofSaga(saga)
	}
	c.ofConfig(s.UnusedConfig)
	if s.BrokerError != "" {
		c.about = Concern{Subject: "The broker"}
		c.warn("broker", "did not answer, so its backlog is not counted", s.BrokerError)
	}
	rank := map[bool]int{true: 0, false: 1}
	slices.SortStableFunc(c.found, func(a, b Concern) int { return cmp.Compare(rank[a.Serious], rank[b.Serious]) })
	return c.found
}

func (c *concerns) warn(kind, text, detail string) {
	one := c.about
	one.Kind, one.Text, one.Detail = kind, text, detail
	c.found = append(c.found, one)
}

func (c *concerns) fail(kind AlertKind, text, detail string) {
	c.warn(string(kind), text, detail)
	c.found[len(c.found)-1].Serious = true
}

func (c *concerns) ofTopic(t TopicStatus) {
	if t.Unresolved > 0 {
		c.fail(AlertUnresolved, "has "+counted(t.Unresolved, "prepared message")+" that no check could decide", t.LastError)
	}
	if t.Unroutable > 0 {
		c.warn(string(AlertUnroutable), "has "+counted(t.Unroutable, "message")+" that nobody subscribes to", "")
	}
}

func (c *concerns) ofHandler(h HandlerStatus) {
	if h.Breaker != nil {
		c.fail(AlertBreaker, "has had an open breaker for "+c.since(h.Breaker.Since)+", so only probes run", h.Breaker.Error)
	}
	if h.SubscribeError != "" {
		c.fail(AlertDisconnected, "cannot subscribe to the transport", h.SubscribeError)
	}
	if h.Backfill != nil {
		c.warn("backfill", h.Backfill.describe(), h.Backfill.Error)
	}
	c.ofQueue(h.Counts, h.Pause, h.RateLimit)
	c.ofBroker(h)
	c.ofIDs(h)
}

// ofQueue notes what can be wrong with both a handler and the outbox.
func (c *concerns) ofQueue(n Counts, pause *Pause, rateLimit string) {
	var held string // said once, in the first concern that can hold keys
	if n.HeldKeys > 0 {
		held = fmt.Sprintf(", and %s on hold with %s waiting behind", counted(n.HeldKeys, "key"), humanize.Comma(n.Blocked))
	}
	if n.OtherPoison() > 0 {
		c.fail(AlertPoison, "has "+counted(n.OtherPoison(), "poison message")+held, n.LastError)
		held = ""
	}
	if n.Overdue > 0 {
		c.fail(AlertOverdue, "is still running "+counted(n.Overdue, "message")+" after the timeout", "")
	}
	if n.Retries > 0 {
		c.warn("retrying", "has "+counted(n.Retries, "failed message")+" to try again"+held, n.LastError)
		held = ""
	}
	if n.Postponed > 0 {
		c.warn("postponed", "has postponed "+counted(n.Postponed, "message")+held, n.LastError)
	}
	switch {
	case pause != nil:
		c.ofPause(*pause)
	case n.Lag() > tables.DefaultAlertLag:
		text := "is behind: its oldest message has waited " + n.Lag().Round(time.Second).String()
		if rateLimit != "" {
			text += ", and its rate limit is " + rateLimit
		}
		c.warn(string(AlertLag), text, "")
	}
}

func (c *concerns) ofPause(pause Pause) {
	c.warn("paused", fmt.Sprintf("is paused, by %s since %s UTC (%s)", cmp.Or(pause.Actor, "an operator"), pause.Since.UTC().Format(time.DateTime), c.since(pause.Since)), "")
}

func (c *concerns) since(t time.Time) string { return max(0, c.now.Sub(t)).Round(time.Second).String() }

func counted(n int64, noun string) string {
	return humanize.Comma(n) + " " + english.PluralWord(int(n), noun, "")
}
