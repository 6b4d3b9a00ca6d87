package tables

import (
	"context"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// Claims says who is doing each piece of work that no transaction covers, such as an external handler's call.
// Each statement may commit by itself.
var Claims claims

type claims struct{}

var claimsByID = sqldb.Table{Name: "millrace_claims", Key: "id"}

// ClaimID names a piece of work. Two pieces with one id only wait for each other.
func ClaimID(kind, name string) int64 { return Lane(kind, "", name) }

// ClaimID names the work on the message, outside any transaction.
func (k InboxKey) ClaimID() int64 { return ClaimID(HandlerQueue(k.Service, k.Handler), k.ID) }

// notDurable is a condition that spares PostgreSQL the wait for its disk. Only a crash can then lose the change, and a crash may repeat work.
func notDurable(db *sqldb.DB) string {
	return db.Pick("", " AND (SELECT set_config('synchronous_commit', 'off', true)) IS NOT NULL", "")
}

// Take claims those of the ids that no other token has now, and returns them.
func (t claims) Take(ctx context.Context, s sqldb.Querier, ids sqldb.IDs, token int64, lease time.Duration) (sqldb.IDs, error) {
	insert := s.InsertNew("millrace_claims (id, token, ends_at) SELECT k.value, $2, (SELECT {now} + $3) FROM " + s.List() + " WHERE TRUE" + notDurable(s.DB))
	if n, err := s.Exec(ctx, sqldb.Q(insert, ids, token, lease.Microseconds())); err != nil || int(n) == len(ids) {
		return ids, err
	}
	if err := t.set(ctx, s, "(r.token = $2 OR r.ends_at < {now})", ids, token, lease); err != nil {
		return nil, err
	}
	// The lock keeps a proxy from sending this to a replica.
	return s.IDs(ctx, sqldb.Q(s.Select(claimsByID, "r.id")+" AND r.token = $2 {lock}", ids, token))
}

// Renew extends the claims that the token still has.
func (t claims) Renew(ctx context.Context, s sqldb.Querier, ids sqldb.IDs, token int64, lease time.Duration) error {
	return t.set(ctx, s, "r.token = $2", ids, token, lease)
}

func (claims) set(ctx context.Context, s sqldb.Querier, where string, ids sqldb.IDs, token int64, lease time.Duration) error {
	return s.Do(ctx, sqldb.Q(s.Update(claimsByID, "token = $2, ends_at = {now} + $3")+" AND "+where, ids, token, lease.Microseconds()))
}

// Release ends the claims that the token still has.
func (claims) Release(ctx context.Context, s sqldb.Querier, ids sqldb.IDs, token int64) error {
	return s.Do(ctx, sqldb.Q(s.Delete(claimsByID)+" AND r.token = $2"+notDurable(s.DB), ids, token))
}

// Expire deletes the claims, of any service, that a dead instance has left and that ended longer than keep ago.
func (claims) Expire(ctx context.Context, db *sqldb.DB, _ string, keep time.Duration) error {
	return db.Write(ctx, func(ctx context.Context, s sqldb.Querier) error {
		ids, err := s.IDs(ctx, sqldb.Q("SELECT id FROM millrace_claims WHERE ends_at < {now} - $1 LIMIT 10000", keep.Microseconds()))
		if len(ids) == 0 {
			return err
		}
		return s.Do(ctx, sqldb.Q(s.Delete(claimsByID)+" AND r.ends_at < {now}", ids))
	})
}
