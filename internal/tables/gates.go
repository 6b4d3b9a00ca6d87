package tables

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// Gates has a row for each handler, with its limits and its breaker. All instances share it.
var Gates gates

type gates struct{}

// A Gate is a row of [Gates].
type Gate struct {
	Queue string
	// NextStart is the earliest start that the rate limit allows.
	NextStart time.Time
	// OpenSince is zero while the breaker is closed.
	OpenSince, NextProbe time.Time
	Error                string
	Shares               Shares
	GateSettings
}

// GateSettings is what the instance that started last says about a handler. Only operators read it.
type GateSettings struct {
	// Rate is as in a config file, or empty. Failures is how many open the breaker, or 0.
	Rate     string
	Failures int
	// These are max_running, per_tenant.max_running and per_tenant.rate.
	MaxRunning, TenantRunning int
	TenantRate                string
	// StockTopic is the topic of a handler on a stock router. Such a handler has no row in [Subscriptions],
	// because the SQL transport would then send it a second copy of each message.
	StockTopic string
}

// All returns the gates of every service.
func (gates) All(ctx context.Context, s sqldb.Querier) (map[string]Gate, error) {
	all := map[string]Gate{}
	q := sqldb.Q("SELECT queue, next_start, open_since, next_probe, COALESCE(error, ''), COALESCE(rate, ''), failures, COALESCE(stock_topic, ''), " +
		"max_running, tenant_running, COALESCE(tenant_rate, ''), shares FROM millrace_gates")
	return all, s.Each(ctx, q, func(rows *sql.Rows) error {
		var g Gate
		err := rows.Scan(&g.Queue, micros{&g.NextStart}, micros{&g.OpenSince}, micros{&g.NextProbe}, &g.Error, &g.Rate, &g.Failures, &g.StockTopic,
			&g.MaxRunning, &g.TenantRunning, &g.TenantRate, &g.Shares)
		all[g.Queue] = g
		return err
	})
}

func (gates) create(ctx context.Context, s sqldb.Querier, queue string) error {
	return s.Do(ctx, sqldb.Q(s.InsertNew("millrace_gates (queue) VALUES ($1)"), queue))
}

// Describe records a handler's settings. If it has no breaker, that is closed: nothing else would close one that an earlier config left open.
func (g gates) Describe(ctx context.Context, s sqldb.Querier, queue string, settings GateSettings) error {
	if err := g.create(ctx, s, queue); err != nil {
		return err
	}
	err := s.Do(ctx, sqldb.Q("UPDATE millrace_gates SET rate = $2, failures = $3, stock_topic = $4, max_running = $5, tenant_running = $6, tenant_rate = $7 WHERE queue = $1",
		queue, sqldb.OrNull(settings.Rate), settings.Failures, sqldb.OrNull(settings.StockTopic), settings.MaxRunning, settings.TenantRunning, sqldb.OrNull(settings.TenantRate)))
	if err != nil || settings.Failures > 0 {
		return err
	}
	return g.CloseBreaker(ctx, s, queue)
}

// NextStart returns the earliest start that the rate limit allows, and the database's time.
func (g gates) NextStart(ctx context.Context, s sqldb.Querier, queue string) (next, now time.Time, err error) {
	err = g.get(ctx, s, sqldb.Q("SELECT next_start, {now} FROM millrace_gates WHERE queue = $1", queue), queue, micros{&next}, micros{&now})
	return next, now, err
}

// get reads the queue's gate, and creates it if it is missing.
func (g gates) get(ctx context.Context, s sqldb.Querier, q sqldb.Query, queue string, into ...any) error {
	if err := s.Get(ctx, q, into...); !errors.Is(err, sql.ErrNoRows) {
		return err
	}
	if err := g.create(ctx, s, queue); err != nil {
		return err
	}
	return s.Get(ctx, q, into...)
}

// MoveNextStart reports false if another instance has moved it first.
func (gates) MoveNextStart(ctx context.Context, s sqldb.Querier, queue string, from, to time.Time) (bool, error) {
	return changed(s.Exec(ctx, sqldb.Q("UPDATE millrace_gates SET next_start = $3 WHERE queue = $1 AND next_start = $2", queue, from.UnixMicro(), to.UnixMicro())))
}

// OpenBreaker opens the breaker, unless it is open already.
func (g gates) OpenBreaker(ctx context.Context, s sqldb.Querier, queue string, firstProbe time.Duration, cause string) error {
	if err := g.create(ctx, s, queue); err != nil {
		return err
	}
	return s.Do(ctx, sqldb.Q("UPDATE millrace_gates SET open_since = {now}, next_probe = {now} + $2, error = $3 WHERE queue = $1 AND open_since IS NULL",
		queue, firstProbe.Microseconds(), []byte(cause)))
}

// StartProbe reports whether a probe is due and this caller is the one to run it. No other starts before limit has passed.
func (gates) StartProbe(ctx context.Context, s sqldb.Querier, queue string, limit time.Duration) (bool, error) {
	return changed(s.Exec(ctx, sqldb.Q("UPDATE millrace_gates SET next_probe = {now} + $2 WHERE queue = $1 AND next_probe <= {now}", queue, limit.Microseconds())))
}

// EndProbe leaves the breaker open, and sets the time of the next probe. An empty cause keeps the last one.
func (gates) EndProbe(ctx context.Context, s sqldb.Querier, queue string, nextProbe time.Duration, cause string) error {
	return s.Do(ctx, sqldb.Q("UPDATE millrace_gates SET next_probe = {now} + $2, error = COALESCE($3, error) WHERE queue = $1 AND open_since IS NOT NULL",
		queue, nextProbe.Microseconds(), sqldb.BytesOrNull(cause)))
}

// CloseBreaker closes the breaker.
func (gates) CloseBreaker(ctx context.Context, s sqldb.Querier, queue string) error {
	return s.Do(ctx, sqldb.Q("UPDATE millrace_gates SET open_since = NULL, next_probe = NULL, error = NULL WHERE queue = $1 AND open_since IS NOT NULL", queue))
}

// Delete removes the handler's gate.
func (gates) Delete(ctx context.Context, s sqldb.Querier, queue string) error {
	return s.Do(ctx, sqldb.Q("DELETE FROM millrace_gates WHERE queue = $1", queue))
}

// BreakerState is the value of [gates.BreakerExpression].
type BreakerState int

// The states of a breaker.
const (
	BreakerClosed BreakerState = iota
	BreakerOpen
	BreakerProbeDue
)

// BreakerExpression is an SQL expression for the poller. Queue names are made of validated names, so they are safe to quote.
func (gates) BreakerExpression(queue string) string {
	return fmt.Sprintf("COALESCE((SELECT CASE WHEN next_probe <= {now} THEN %d ELSE %d END FROM millrace_gates WHERE queue = '%s' AND open_since IS NOT NULL), %d)",
		BreakerProbeDue, BreakerOpen, queue, BreakerClosed)
}
