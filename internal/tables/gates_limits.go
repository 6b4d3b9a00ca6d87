package tables

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// WholeHandler stands for all tenants together in a [Share].
const WholeHandler int64 = 0

// A Share says how many messages one instance may run, for each tenant and for [WholeHandler].
type Share struct {
	EndsAt  int64         `json:"ends_at"`
	Running map[int64]int `json:"running"`
}

// Shares has the share of each consumer, by its token.
type Shares map[int64]Share

// Scan reads damaged shares as none. Each instance soon writes its own again.
func (s *Shares) Scan(value any) error {
	stored, _ := value.([]byte)
	if json.Unmarshal(stored, s) != nil || *s == nil {
		*s = Shares{}
	}
	return nil
}

// Sum removes the shares that have ended, and adds up the others.
func (s Shares) Sum(now time.Time) map[int64]int {
	maps.DeleteFunc(s, func(_ int64, share Share) bool { return share.EndsAt <= now.UnixMicro() })
	sum := map[int64]int{}
	for _, share := range s {
		for scope, n := range share.Running {
			sum[scope] += n
		}
	}
	return sum
}

// limits words the three limits as a config does. One that is not set is empty.
func (g GateSettings) limits() (running, tenantRunning, tenantRate string) {
	if g.MaxRunning > 0 {
		running = fmt.Sprint("max_running ", g.MaxRunning)
	}
	if g.TenantRunning > 0 {
		tenantRunning = fmt.Sprint("per_tenant.max_running ", g.TenantRunning)
	}
	if g.TenantRate != "" {
		tenantRate = "per_tenant.rate " + g.TenantRate
	}
	return running, tenantRunning, tenantRate
}

// Limits lists those that are set, such as "max_running 50".
func (g GateSettings) Limits() []string {
	running, tenantRunning, tenantRate := g.limits()
	return slices.DeleteFunc([]string{running, tenantRunning, tenantRate}, func(limit string) bool { return limit == "" })
}

// rateSlack covers the time that an instance takes to use a start. Without it, a high rate would seldom seem to hold anything.
// It is half of how far a next start lags when the rate is not reached.
const rateSlack = 25 * time.Millisecond

// holds returns the limit that keeps a tenant's next message from starting, or "". The tenant's own limits come first.
func (g Gate) holds(tenant int64, nextStart, now time.Time) string {
	running, tenantRunning, tenantRate := g.limits()
	switch taken := g.Shares.Sum(now); {
	case tenantRunning != "" && taken[tenant] >= g.TenantRunning:
		return tenantRunning
	case tenantRate != "" && now.Sub(nextStart) < rateSlack:
		return tenantRate
	case taken[WholeHandler] >= g.MaxRunning:
		return running
	}
	return ""
}

const selectShares = "SELECT shares, {now} FROM millrace_gates WHERE queue = $1"

// Shares returns a handler's shares, and the database's time.
func (gates) Shares(ctx context.Context, s sqldb.Querier, queue string) (shares Shares, now time.Time, err error) {
	if err = s.Get(ctx, sqldb.Q(selectShares, queue), &shares, micros{&now}); errors.Is(err, sql.ErrNoRows) {
		return nil, s.Time(), nil
	}
	return shares, now, err
}

// LockShares is [gates.Shares] for the one transaction that may change them, or the next starts of the handler's tenants.
func (g gates) LockShares(ctx context.Context, tx *sqldb.Tx, queue string) (shares Shares, now time.Time, err error) {
	err = g.get(ctx, tx.Querier, sqldb.Q(selectShares+" {lock}", queue), queue, &shares, micros{&now})
	return shares, now, err
}

// SetShares needs [gates.LockShares].
func (gates) SetShares(ctx context.Context, tx *sqldb.Tx, queue string, shares Shares) error {
	encoded, err := json.Marshal(shares)
	if err != nil {
		return err
	}
	return tx.Do(ctx, sqldb.Q("UPDATE millrace_gates SET shares = $2 WHERE queue = $1", queue, encoded))
}

// A tenant's next start is the end of a claim with the tenant's id, so that it expires like one.
func nextStartOf(tenant string) string {
	return "(SELECT c.ends_at FROM millrace_claims c WHERE c.id = " + tenant + ")"
}

// TenantStarts returns the earliest start that each tenant's rate allows, or 0.
func (gates) TenantStarts(ctx context.Context, tx *sqldb.Tx, tenants sqldb.IDs) (map[int64]int64, error) {
	return pairs[int64, int64](ctx, tx.Querier, sqldb.Q("SELECT k.value, COALESCE("+nextStartOf("k.value")+", 0) FROM "+tx.List(), tenants))
}

// SetTenantStarts needs [gates.LockShares].
func (gates) SetTenantStarts(ctx context.Context, tx *sqldb.Tx, starts map[int64]int64) error {
	if len(starts) == 0 {
		return nil
	}
	var q sqldb.Query
	var rows []string
	var tenants, times sqldb.Ints
	for _, tenant := range slices.Sorted(maps.Keys(starts)) {
		rows = append(rows, fmt.Sprintf("(%d, 0, %d)", tenant, starts[tenant]))
		tenants, times = append(tenants, tenant), append(times, starts[tenant])
	}
	source := "VALUES " + strings.Join(rows, ", ")
	if tx.Dialect() == sqldb.Postgres {
		source = "SELECT id, 0, at FROM unnest(" + q.Arg(tenants) + "::bigint[], " + q.Arg(times) + "::bigint[]) k(id, at)"
	}
	const onConflict = " ON CONFLICT (id) DO UPDATE SET ends_at = excluded.ends_at"
	q.SQL = "INSERT INTO millrace_claims (id, token, ends_at) " + source + tx.Pick(" ON DUPLICATE KEY UPDATE ends_at = VALUES(ends_at)", onConflict, onConflict)
	return tx.Do(ctx, q)
}
