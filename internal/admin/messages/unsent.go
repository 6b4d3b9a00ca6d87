package messages

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/poisonstore"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/outbox"
)

// Cancel deletes the unsent messages that have the id, as [Log.Unsent] lists them. If one is already on its way, that is [ErrRefused].
// Here and in [Admin.Settle] the topic may be empty, unless the id was used on several.
func (a Admin) Cancel(ctx context.Context, topic, id string) error {
	return a.changeMessage(ctx, "cancel", topic, id, func(ctx context.Context, tx *sqldb.Tx, topic string) ([]base.Touched, error) {
		ref := base.Touched{Topic: topic, ID: id}
		switch deleted, left, err := tables.Queue.Cancel(ctx, tx.Querier, tables.OutboxQueue(a.Config.Service), topic, id); {
		case err != nil || deleted > 0 && left == 0:
			return slices.Repeat([]base.Touched{ref}, deleted), err
		case left > 0:
			return nil, base.Refuse("too late: message %q is on its way", id)
		}
		if sent, err := tables.LeftOutbox(ctx, tx.Querier, a.Config.Service, ref); sent || err != nil {
			return nil, cmp.Or(err, base.Refuse("too late: message %q has been sent", id))
		}
		actions, err := tables.Audit.ByMessage(ctx, tx.Querier, id)
		if slices.ContainsFunc(actions, func(x tables.Action) bool {
			return x.Action == "cancel" && x.Service == a.Config.Service && x.Topic == topic
		}) {
			return nil, base.ErrAlreadyDone
		}
		return nil, cmp.Or(err, base.NotFound("no message %q of %s is scheduled", id, topic))
	})
}

// Settle decides a prepared message, even one whose checks have run out. [outbox.Unknown] asks for a check now,
// and starts the checks again if they have run out. A decision contrary to an earlier one is [ErrRefused].
func (a Admin) Settle(ctx context.Context, topic, id string, decision outbox.Decision) error {
	action := cmp.Or(map[outbox.Decision]string{outbox.Commit: "commit", outbox.Rollback: "rollback"}[decision], "resume_checks")
	return a.changeMessage(ctx, action, topic, id, func(ctx context.Context, tx *sqldb.Tx, topic string) ([]base.Touched, error) {
		return []base.Touched{{Topic: topic, ID: id}}, settle(ctx, tx, tables.Prepared{Service: a.Config.Service, Topic: topic, ID: id}, decision)
	})
}

func settle(ctx context.Context, tx *sqldb.Tx, p tables.Prepared, decision outbox.Decision) error {
	decides := decision == outbox.Commit || decision == outbox.Rollback
	switch was, err := tables.Decisions.Lock(ctx, tx, p); {
	case err != nil && !errors.Is(err, sql.ErrNoRows):
		return err
	case decides && was == decision.String():
		return base.ErrAlreadyDone
	case decides:
		return poisonstore.Settle(ctx, tx, p, decision.String(), tables.ByOperator)
	case err != nil:
		return base.NotFound("no message %q of %s is prepared", p.ID, p.Topic)
	case was != tables.Undecided:
		return base.Refuse("message %q needs no check: it is already %s", p.ID, strings.ReplaceAll(was, "_", " "))
	}
	entry, err := poisonstore.Unresolved(ctx, tx.Querier, p)
	if err != nil {
		return err
	}
	if entry != 0 {
		return poisonstore.Replay(ctx, tx, p.Service, entry, nil)
	}
	if waited, err := tables.Queue.MakeDue(ctx, tx, tables.PreparedQueue(p.Service), p.Topic, p.ID); !waited {
		return cmp.Or(err, base.ErrAlreadyDone)
	}
	return nil
}

// changeMessage finds the message's topic, unless that is given.
func (a Admin) changeMessage(ctx context.Context, action, topic, id string, fn func(ctx context.Context, tx *sqldb.Tx, topic string) ([]base.Touched, error)) error {
	if topic == "" {
		logs, err := a.Trace(ctx, id)
		if err != nil {
			return err
		} else if len(logs) > 1 {
			return base.Refuse("id %q was used on both %s and %s: name the topic", id, logs[0].Topic, logs[1].Topic)
		}
		topic = logs[0].Topic
	}
	r := base.Record{Action: action, Target: fmt.Sprintf("message %q of %s", id, topic)}
	return a.Change(ctx, &r, func(ctx context.Context, tx *sqldb.Tx) ([]base.Touched, error) { return fn(ctx, tx, topic) })
}
