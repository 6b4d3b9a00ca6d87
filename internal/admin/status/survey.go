package status

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/millrace-go/millrace/internal/admin/base"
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
	read, failed := map[tables.Section]int64{}, map[tables.Section]sqldb.IDs{}
	for _, g := range groups {
		t.add(g)
		if read[g.Section] += g.Rows; g.LastFailed != 0 {
			failed[g.Section] = append(failed[g.Section], g.LastFailed)
		}
	}
	for section, n := range read {
		if err := a.tallyErrors(ctx, t, section, failed[section]); err != nil {
			return err
		} else if n < t.rows || !t.countRest {
			continue
		}
		all, err := tables.Queue.CountSection(ctx, a.DB.Pool(), section, t.At)
		if err != nil {
			return err
		} else if all > n {
			t.add(tables.Group{Section: section, Reason: unread, Rows: all - n, Since: t.At})
			t.Partial, t.Notes = true, append(t.Notes, fmt.Sprintf("Queue %s is too long to read whole: %s were only counted", section.Queue, base.Counted(all-n, "row")))
		}
	}
	slices.Sort(t.Notes)
	return nil
}

// unread stands in for the reason of rows that were only counted.
const unread = "unread"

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
		case putOff && g.Reason == unread:
			n.Unread += g.Rows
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

// tallyErrors reads a sample of a section's failed rows, and the newest one of each of its groups.
func (a Admin) tallyErrors(ctx context.Context, t *tally, section tables.Section, newest sqldb.IDs) error {
	if len(newest) == 0 {
		return nil
	}
	sample, err := tables.Queue.Failed(ctx, a.DB.Pool(), section, t.At, t.rows)
	if err != nil {
		return err
	}
	rows, err := tables.Queue.ByID(ctx, a.DB.Pool(), slices.Compact(slices.Sorted(slices.Values(append(sample, newest...)))))
	kind, _, handler := tables.SplitQueue(section.Queue)
	for _, row := range rows {
		last := poison.Attempt{At: row.LastWait.At, Error: row.LastWait.Error}
		if attempts := tables.DecodeAttempts[poison.Attempt](row.Attempts); last.At.IsZero() && len(attempts) > 0 {
			last = attempts[len(attempts)-1]
		}
		for _, c := range t.counts(handler, row.Topic) {
			if c.failed(last.At, a.ShowError(last.Error)); fault.IsReason(row.Reason) {
				t.errors[&c.waitError] = append(t.errors[&c.waitError], last.Error)
			} else if kind != tables.KindPrepared && row.Reason != string(poison.Unroutable) {
				t.errors[&c.retryError] = append(t.errors[&c.retryError], last.Error)
			}
		}
	}
	return err
}

// tallyBacklogs lists each handler's largest tenants and oldest runs.
func (a Admin) tallyBacklogs(ctx context.Context, t *tally) (err error) {
	const tenantsShown, runsShown = 5, 10
	for name, h := range t.handlers {
		if t.depth == glance || h.Backlog == 0 {
			continue
		}
		var running []tables.Queued
		queue := tables.HandlerQueue(a.Config.Service, name)
		if h.Tenants, err = tables.Queue.LargestTenants(ctx, a.DB.Pool(), queue, h.gate, tenantsShown, t.rows); err == nil && h.Running+h.Overdue > 0 {
			running, err = tables.Queue.Running(ctx, a.DB.Pool(), queue, t.rows, runsShown)
		}
		if err != nil {
			return err
		}
		for i, b := range h.Tenants {
			h.Tenants[i].Tenant, h.Tenants[i].AtLeast = a.ShowError(b.Tenant), h.Backlog > t.rows
		}
		for _, row := range running {
			if run := a.ShowRun(row); run != nil {
				h.Runs = append(h.Runs, *run)
			}
		}
	}
	return nil
}
