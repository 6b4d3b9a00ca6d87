package store

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// keepInstances is how long an instance that has ended is still listed.
const keepInstances = time.Hour

// indexTime bounds how long one clean-up works on the index of correlation ids.
const indexTime = 20 * time.Second

// Retention says how long finished records are kept. Waiting messages and open poison never expire.
type Retention struct {
	// Inbox is how long a duplicate is recognised. Default 30 days. A record stays longer while
	// its message is in any service's history or queue in this database, so that a resend is safe.
	Inbox time.Duration
	// History is how long a sent message can be traced and resent. It must be shorter than Inbox. Default 7 days.
	History time.Duration
	// Resolved covers settled poison, decisions on prepared messages, ended sagas and jobs, and the audit log. Default 30 days.
	Resolved time.Duration
}

// Clean deletes a service's expired records, in batches small enough not to disturb traffic.
// It also indexes the newest history by correlation id.
// The router calls it every minute; without the router, call it on a timer.
func (s *Store) Clean(ctx context.Context, service string, keep Retention) error {
	inbox, history, resolved := cmp.Or(keep.Inbox, tables.DefaultKeepInbox), cmp.Or(keep.History, tables.DefaultKeepHistory), cmp.Or(keep.Resolved, tables.DefaultKeepResolved)
	if history >= inbox || history < 0 || resolved < 0 {
		return fmt.Errorf("retention %+v: no time may be negative, and the inbox must outlast the history or a resend could take effect twice", keep)
	}
	if err := instance.Of(s).SyncClock(ctx); err != nil { // without the router, this is the only periodic call
		return err
	}
	for _, table := range []struct {
		name   string
		expire func(context.Context, *sqldb.DB, string, time.Duration) error
		keep   time.Duration
	}{
		{"history", tables.History.Expire, history},
		{"index of correlation ids", tables.Correlations.Expire, history},
		{"receipts", tables.Receipts.Expire, history + inbox},
		{"inbox", tables.Inbox.Expire, inbox},
		{"answers", tables.Answers.Expire, history + inbox}, // a repeat that a handler's inbox drops gets no new answer
		{"decisions", tables.Decisions.Expire, resolved},
		{"sagas", tables.Sagas.Expire, resolved},
		{"jobs", tables.Jobs.Expire, resolved},
		{"audit log", tables.Audit.Expire, resolved},
		{"heartbeats", tables.Instances.Expire, keepInstances},
		{"claims", tables.Claims.Expire, time.Minute},
		{"records of free keys", tables.Holders.Expire, 10 * time.Minute},
		{"poison store", tables.Poison.Expire, resolved},
	} {
		if err := table.expire(ctx, instance.Of(s).DB, service, table.keep); err != nil {
			return fmt.Errorf("clean the %s: %w", table.name, err)
		}
	}
	if err := tables.Correlations.Fill(ctx, instance.Of(s).DB, service, indexTime); err != nil {
		return fmt.Errorf("index the history by correlation id: %w", err)
	}
	return nil
}
