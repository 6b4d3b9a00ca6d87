package tables

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"time"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/sqldb"
)

// While a tenant's row is due, it waits in the tenant's line: its turn is its tenant, and lineShift is taken off its due time.
// So a search for the other rows never meets a tenant's backlog, and the row is still due for every other statement.
const (
	lineShift    int64 = 1 << 62
	lineShiftSQL       = "4611686018427387904"

	// trueDue is the SQL for a row's due time without the shift.
	trueDue = "(CASE WHEN due_at < 0 THEN due_at + " + lineShiftSQL + " ELSE due_at END)"
	// dueInOldPlace makes a row due at the time when it first was.
	dueInOldPlace = "due_at = ready_at - CASE WHEN tenant IS NULL THEN 0 ELSE " + lineShiftSQL + " END, turn = tenant, leased_until = NULL"
)

// TenantOf returns the turn of a tenant in a handler's queue. The name may be empty.
func TenantOf(queue, name string) int64 {
	return TurnsOf(queue).After + 1 + Lane(queue, "", "tenant "+envelope.Clip(name, envelope.MaxID))>>(63-turnBits)
}

func (r Row) tenant() int64 {
	name := r.Message.Metadata[envelope.Tenant]
	if name == "" && !r.AmongTenants || !strings.HasPrefix(r.Queue, KindHandler+"/") {
		return 0
	}
	return TenantOf(r.Queue, name)
}

// LineUp moves due rows that the caller has locked into their tenants' lines.
func (queue) LineUp(ctx context.Context, tx *sqldb.Tx, name string, ids sqldb.IDs) error {
	set := "turn = COALESCE(tenant, $2), tenant = COALESCE(tenant, $2), due_at = due_at - " + lineShiftSQL
	return tx.Do(ctx, sqldb.Q(tx.Update(queueByID, set), ids, TenantOf(name, "")))
}

// A TenantBacklog is what one tenant has waiting in a handler's queue.
type TenantBacklog struct {
	// Tenant is a value of [TenantOf], and Name is empty for the messages that have no tenant.
	Tenant int64
	Name   string
	Rows   int64
	// Since is when the oldest became due, and NextStart the earliest start that the tenant's rate allows.
	Since, NextStart time.Time
}

// LargestTenants returns up to n tenants, by how many rows they have among the oldest that are due, and the oldest that are parked.
// It reads up to limit rows of each kind, and returns nothing if none of them has a tenant.
func (q queue) LargestTenants(ctx context.Context, s sqldb.Querier, name string, n, limit int) ([]TenantBacklog, error) {
	part := func(due string) string {
		return "SELECT * FROM (SELECT id, COALESCE(tenant, $2) AS whose, ready_at FROM millrace_queue" + s.Index("millrace_queue_due") + " WHERE queue = $1 AND " + due + " ORDER BY due_at LIMIT $3) p"
	}
	none := TenantOf(name, "")
	var samples sqldb.IDs
	found, err := collect(ctx, s, sqldb.Q(fmt.Sprintf("SELECT whose, n, since, sample, %s FROM (SELECT whose, COUNT(*) AS n, MIN(ready_at) AS since, MAX(id) AS sample "+
		"FROM (%s UNION ALL %s UNION ALL %s) r GROUP BY whose ORDER BY n DESC, whose LIMIT $4) t ORDER BY n DESC, whose",
		nextStartOf("t.whose"), part("due_at < 0"), part("due_at >= 0 AND due_at <= {now}"), part(fmt.Sprint("due_at = ", never))), name, none, limit, n),
		func(rows *sql.Rows, b *TenantBacklog) error {
			samples = append(samples, 0)
			return rows.Scan(&b.Tenant, &b.Rows, micros{&b.Since}, &samples[len(samples)-1], micros{&b.NextStart})
		})
	if err != nil || len(found) == 0 || len(found) == 1 && found[0].Tenant == none {
		return nil, err
	}
	loaded, err := q.Load(ctx, s, samples)
	named := found[:0]
	for i, b := range found {
		if content, ok := loaded[samples[i]]; ok { // otherwise its newest row has just been handled
			b.Name = envelope.Clip(content.Message.Metadata[envelope.Tenant], envelope.MaxID)
			named = append(named, b)
		}
	}
	return named, err
}
