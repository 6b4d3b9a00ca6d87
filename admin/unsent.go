package admin

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-go/millrace/internal/poisonstore"
	"github.com/millrace-go/millrace/internal/prepared"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
)

// Scheduled lists up to limit (default 100) delayed messages of a topic, or of all if that is empty, soonest first.
func (a *Admin) Scheduled(ctx context.Context, topic string, limit int) ([]Waiting, error) {
	return a.unsent(ctx, tables.Listing{Queue: tables.OutboxQueue(a.cfg.Service), Topic: topic, Scheduled: true, Limit: pageSize(limit)})
}

// Prepared lists up to limit (default 100) undecided messages of a topic, or of all if that is empty.
// Those whose checks have run out come first, in the state [Dead].
func (a *Admin) Prepared(ctx context.Context, topic string, limit int) ([]Waiting, error) {
	entries, err := a.poison.List(ctx, poison.Filter{Reason: poison.Unresolved, Topic: topic, Limit: limit})
	if err != nil {
		return nil, err
	}
	found := make([]Waiting, len(entries))
	for i, e := range entries {
		found[i] = Waiting{Summary: Summary{ID: e.MessageID, Topic: e.Topic, Key: e.Key, State: Dead}, Note: e.Error}
	}
	waiting, err := a.unsent(ctx, tables.Listing{Queue: tables.PreparedQueue(a.cfg.Service), Topic: topic, Limit: pageSize(limit)})
	found = append(found, waiting...)
	return found[:min(len(found), pageSize(limit))], err
}

func (a *Admin) unsent(ctx context.Context, listing tables.Listing) ([]Waiting, error) {
	rows, err := tables.Queue.List(ctx, a.db.Pool(), listing)
	return convert(rows, waitingOf), err
}

// Cancel deletes a scheduled message. One that is already on its way is [ErrRefused].
// Here and in [Admin.Settle] the topic may be empty, unless the id was used on several.
func (a *Admin) Cancel(ctx context.Context, topic, id string) error {
	return a.changeMessage(ctx, "cancel", topic, id, func(ctx context.Context, tx *sqldb.Tx, topic string) error {
		switch result, err := a.outbox.Cancel(ctx, tx.Std, topic, id); result {
		case outbox.TooLate:
			return refuse("too late: message %q has been sent, or is on its way", id)
		case outbox.NotFound:
			actions, err := tables.Audit.ByMessage(ctx, tx.Querier, id)
			if slices.ContainsFunc(actions, func(x tables.Action) bool {
				return x.Action == "cancel" && x.Service == a.cfg.Service && x.Topic == topic
			}) {
				return errAlreadyDone
			}
			return cmp.Or(err, notFound("no message %q of %s is scheduled", id, topic))
		default:
			return err
		}
	})
}

// Settle decides a prepared message, even one whose checks have run out. [outbox.Unknown] starts
// the checks of such a message again. A decision contrary to an earlier one is [ErrRefused].
func (a *Admin) Settle(ctx context.Context, topic, id string, decision outbox.Decision) error {
	if action, decided := map[outbox.Decision]string{outbox.Commit: "commit", outbox.Rollback: "rollback"}[decision]; decided {
		return a.changeMessage(ctx, action, topic, id, func(ctx context.Context, tx *sqldb.Tx, topic string) error {
			p := tables.Prepared{Service: a.cfg.Service, Topic: topic, ID: id}
			was, err := tables.Decisions.Lock(ctx, tx, p)
			switch {
			case was == decision.String():
				return errAlreadyDone
			case err != nil && !errors.Is(err, sql.ErrNoRows):
				return err
			}
			return prepared.Settle(ctx, tx, p, decision.String())
		})
	}
	return a.changeMessage(ctx, "resume_checks", topic, id, func(ctx context.Context, tx *sqldb.Tx, topic string) error {
		entry, err := prepared.Unresolved(ctx, tx.Querier, tables.Prepared{Service: a.cfg.Service, Topic: topic, ID: id})
		if err != nil || entry == 0 {
			return cmp.Or(err, refuse("message %q is not unresolved: it has been decided, or is still being checked", id))
		}
		return poisonstore.Replay(ctx, tx, a.cfg.Service, entry, nil)
	})
}

func (a *Admin) changeMessage(ctx context.Context, action, topic, id string, fn func(ctx context.Context, tx *sqldb.Tx, topic string) error) error {
	if topic == "" {
		logs, err := a.Trace(ctx, id)
		if err != nil {
			return err
		}
		if topic = logs[0].Topic; len(logs) > 1 {
			return refuse("id %q was used on both %s and %s: name the topic", id, topic, logs[1].Topic)
		}
	}
	r := record{action: action, target: fmt.Sprintf("message %q of %s", id, topic)}
	return a.change(ctx, &r, func(ctx context.Context, tx *sqldb.Tx) ([]touched, error) {
		return []touched{{Topic: topic, ID: id}}, fn(ctx, tx, topic)
	})
}
