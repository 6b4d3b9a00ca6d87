package store

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// Retention says how long finished records are kept. Waiting messages and open poison never expire.
type Retention struct {
	// Inbox is how long a duplicate is recognised. Default 30 days.
	Inbox time.Duration
	// History is how long a sent message can be traced and resent. It must be shorter than Inbox. Default 7 days.
	History time.Duration
	// Resolved covers settled poison, decisions on prepared messages and the audit log. Default 30 days.
	Resolved time.Duration
}

// Clean deletes a service's expired records, in batches small enough not to disturb traffic.
// The router calls it every minute; without the router, call it on a timer.
func (s *Store) Clean(ctx context.Context, service string, keep Retention) error {
	const day = 24 * time.Hour
	db := (*sqldb.DB)(s)
	inbox, history, resolved := cmp.Or(keep.Inbox, 30*day), cmp.Or(keep.History, 7*day), cmp.Or(keep.Resolved, 30*day)
	if history >= inbox || history < 0 || resolved < 0 {
		return fmt.Errorf("retention %+v: no time may be negative, and the inbox must outlast the history or a resend could take effect twice", keep)
	}
	for _, table := range []struct {
		name, column string
		keep         time.Duration
	}{
		{"millrace_history", "sent_at", history},
		{"millrace_inbox", "handled_at", inbox},
		{"millrace_decisions", "decided_at", resolved},
		{"millrace_audit", "created_at", resolved},
	} {
		if err := db.Expire(ctx, table.name, table.column, service, table.keep); err != nil {
			return fmt.Errorf("clean %s: %w", table.name, err)
		}
	}
	if err := expirePoison(ctx, db, service, resolved); err != nil {
		return fmt.Errorf("clean millrace_poison: %w", err)
	}
	return nil
}

func expirePoison(ctx context.Context, db *sqldb.DB, service string, keep time.Duration) error {
	for more := true; more; {
		err := db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error {
			ids, err := tx.IDs(ctx, sqldb.Q("SELECT id FROM millrace_poison WHERE service = $1 AND resolved_at < {now} - $2 LIMIT 100",
				service, keep.Microseconds()))
			if more = len(ids) > 0; err != nil || !more {
				return err
			}
			return tx.Do(ctx,
				sqldb.Q(tx.Delete(sqldb.Table{Name: "millrace_poison", Key: "id"}), ids),
				sqldb.Q(tx.Delete(sqldb.Table{Name: "millrace_poison_parts", Key: "poison_id"}), ids))
		})
		if err != nil {
			return err
		}
	}
	return nil
}
