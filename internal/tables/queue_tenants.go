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
	// Tenant is empty for the messages that have none.
	Tenant string `json:"tenant"`
	// Waiting counts the messages that are due or behind their key, and that no instance has taken.
	// AtLeast says that the queue is too long to read whole, so there may be more.
	Waiting int64 `json:"waiting"`
	AtLeast bool  `json:"at_least,omitempty"`
	// Since is when the oldest became due.
	Since time.Time `json:"since"`
	// HeldBy is the limit that holds them now, if any, such as "per_tenant.rate 5/s".
	HeldBy string `json:"held_by,omitempty"`
}

// LargestTenants returns up to n tenants of the gate's handler, most waiting messages first. It reads up to limit rows of each kind.
// It returns nothing if no message has a tenant, and no limit holds any.
func (q queue) LargestTenants(ctx context.Context, s sqldb.Querier, name string, gate Gate, n int, limit int64) ([]TenantBacklog, error) {
	part := func(kind int, due string) string {
		return fmt.Sprintf("SELECT * FROM (SELECT id, COALESCE(tenant, $2) AS whose, ready_at, lease, reason, due_at FROM millrace_queue%s WHERE queue = $1 AND %s ORDER BY due_at LIMIT $3) p%d",
			s.Index("millrace_queue_due"), due, kind)
	}
	// A retry has waited only since it became due again.
	query := sqldb.Q(fmt.Sprintf("SELECT whose, n, unparked, since, newest, %s, {now} FROM (SELECT whose, COUNT(*) AS n, COUNT(CASE WHEN due_at < %d THEN 1 END) AS unparked, "+
		"MIN(CASE WHEN reason = '%s' AND due_at < %[2]d THEN "+trueDue+" ELSE ready_at END) AS since, MAX(id) AS newest "+
		"FROM (%[4]s UNION ALL %s UNION ALL %s) r WHERE lease <= 0 GROUP BY whose ORDER BY n DESC, whose LIMIT $4) t ORDER BY n DESC, whose",
		nextStartOf("t.whose"), never, ReasonRetry, part(0, "due_at < 0"), part(1, "due_at >= 0 AND due_at <= {now}"), part(2, fmt.Sprint("due_at = ", never))),
		name, TenantOf(name, ""), limit, n)
	var samples sqldb.IDs
	var tenant int64
	found, err := collect(ctx, s, query, func(rows *sql.Rows, b *TenantBacklog) error {
		var unparked, newest int64
		var nextStart, now time.Time
		err := rows.Scan(&tenant, &b.Waiting, &unparked, micros{&b.Since}, &newest, micros{&nextStart}, micros{&now})
		if samples = append(samples, newest); unparked > 0 {
			b.HeldBy = gate.holds(tenant, nextStart, now)
		}
		return err
	})
	if err != nil || len(found) == 0 || len(found) == 1 && tenant == TenantOf(name, "") && found[0].HeldBy == "" {
		return nil, err
	}
	loaded, err := q.Load(ctx, s, samples) // a row has only a hash of the name
	named := found[:0]
	for i, b := range found {
		if content, ok := loaded[samples[i]]; ok { // otherwise its newest row has just been handled
			b.Tenant = envelope.Clip(content.Message.Metadata[envelope.Tenant], envelope.MaxID)
			named = append(named, b)
		}
	}
	return named, err
}
