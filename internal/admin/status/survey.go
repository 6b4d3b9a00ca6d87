package status

import (
	"context"
	"time"

	"github.com/millrace-go/millrace/internal/fault"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/poison"
)

// depth bounds the cost of a look at the queues: so many rows of each section are read, and the rest is at most counted.
type depth struct {
	rows      int64
	countRest bool
}

var (
	thorough = depth{rows: 10_000, countRest: true}
	// glance is enough to see trouble, which is at the front of a queue.
	glance = depth{rows: 200}
)

func (a Admin) tallyQueues(ctx context.Context, t *tally) error {
	// Handlers' queues are found by their rows, so that one without a subscription is seen too.
	queues, err := tables.Queue.Names(ctx, a.DB.Pool(), tables.HandlerQueue(a.Config.Service, ""))
	if err != nil {
		return err
	}
	groups, err := tables.Queue.Survey(ctx, a.DB.Pool(), append(queues, tables.OutboxQueue(a.Config.Service), tables.PreparedQueue(a.Config.Service)), t.At, t.rows)
	if err != nil {
		return err
	}
	read, failed := map[tables.Section]int64{}, sqldb.IDs{}
	for _, g := range groups {
		t.add(g)
		if read[g.Section] += g.Rows; g.LastFailed != 0 {
			failed = append(failed, g.LastFailed)
		}
	}
	for section, n := range read {
		if n < t.rows || !t.countRest {
			continue
		}
		all, err := tables.Queue.CountSection(ctx, a.DB.Pool(), section, t.At)
		if err != nil {
			return err
		}
		if all > n {
			t.Partial = true
			t.add(tables.Group{Section: section, Delayed: true, Rows: all - n, Since: t.At})
		}
	}
	return a.tallyErrors(ctx, t, failed)
}

func (t *tally) add(g tables.Group) {
	kind, _, handler := tables.SplitQueue(g.Queue)
	putOff, postponed := g.Part == tables.PartLater && !g.Leased, fault.IsReason(g.Reason)
	for _, n := range t.counts(handler, g.Topic) {
		var heldKeys int64 // if these rows stand still
		if handler == "" || t.handlers[handler].Ordered {
			heldKeys = g.Keyed
		}
		switch {
		case kind == tables.KindPrepared:
			n.Prepared += g.Rows
		case g.Reason == string(poison.Unroutable):
			n.Unroutable, n.HeldKeys = n.Unroutable+g.Rows, n.HeldKeys+heldKeys
		case putOff && handler == "" && g.Reason == "" && g.Delayed, putOff && g.Reason == tables.ReasonTimer:
			n.Scheduled += g.Rows
		case g.Running && g.Reason != tables.ReasonOverdue:
			n.Running += g.Rows
			n.addBacklog(g, t.At)
		case g.Reason == tables.ReasonResting: // it has not failed
			n.addBacklog(g, t.At)
		case postponed: // also while they are tried again, so that the count is steady
			n.Postponed, n.HeldKeys = n.Postponed+g.Rows, n.HeldKeys+heldKeys
			n.addBacklog(g, t.At)
		case putOff && (g.Reason == string(poison.Refused) || handler != "" && (g.Reason != "" || g.Delayed)):
			n.Retries, n.HeldKeys = n.Retries+g.Rows, n.HeldKeys+heldKeys
		case g.Reason == tables.ReasonOverdue && g.Part == tables.PartLater:
			n.Overdue += g.Rows
			n.addBacklog(g, t.At)
		default:
			n.addBacklog(g, t.At)
		}
	}
}

func (c *Counts) addBacklog(g tables.Group, now time.Time) {
	waited := max(0, now.Sub(g.Since))
	c.Backlog, c.OldestSeconds = c.Backlog+g.Rows, max(c.OldestSeconds, waited.Seconds())
	if g.Part == tables.PartParked {
		c.Blocked += g.Rows
	} else {
		c.lag = max(c.lag, waited)
	}
}

func (a Admin) tallyErrors(ctx context.Context, t *tally, ids sqldb.IDs) error {
	if len(ids) == 0 {
		return nil
	}
	rows, err := tables.Queue.ByID(ctx, a.DB.Pool(), ids)
	for _, row := range rows {
		last := poison.Attempt{At: row.LastWait.At, Error: row.LastWait.Error}
		if attempts := tables.DecodeAttempts[poison.Attempt](row.Attempts); last.At.IsZero() && len(attempts) > 0 {
			last = attempts[len(attempts)-1]
		}
		_, _, handler := tables.SplitQueue(row.Queue)
		for _, c := range t.counts(handler, row.Topic) {
			c.failed(last.At, a.ShowError(last.Error))
		}
	}
	return err
}
