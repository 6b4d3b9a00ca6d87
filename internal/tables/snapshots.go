package tables

import (
	"context"
	"database/sql"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// A Snapshot is something that keeps the server from removing dead rows. What the user may not see is zero.
type Snapshot struct {
	// Kind is "transaction", "prepared", "slot" or "standby".
	Kind string
	// Name is a process id, or the name of the prepared transaction or the slot.
	Name, User, Application string
	Since                   time.Time
}

// A snapshot does harm when it is this old, and the queue has this many dead rows. By then a vacuum would have removed them.
// If its time is hidden, the number of transactions since stands in.
const (
	oldSnapshot     = time.Minute
	oldTransactions = 10_000
	ManyDead        = 50_000
)

// postgresSnapshots lists what keeps dead rows. A snapshot in another database, a vacuum and a slot's catalog_xmin keep no rows of the queue.
const postgresSnapshots = `(
	SELECT CASE WHEN pid IN (SELECT pid FROM pg_stat_replication) THEN 'standby' ELSE 'transaction' END AS kind, pid::text AS name, usename::text AS who,
		application_name AS application, xact_start AS since, age(x.id) AS age, x.rank
	FROM pg_stat_activity, LATERAL (VALUES (backend_xid, 0), (CASE WHEN datname IS NULL OR datname = current_database() THEN backend_xmin END, 1)) x(id, rank)
	WHERE pid <> pg_backend_pid() AND pid NOT IN (SELECT pid FROM pg_stat_progress_vacuum)
	UNION ALL SELECT 'prepared', gid, owner::text, NULL, prepared, age(transaction), 0 FROM pg_prepared_xacts
	UNION ALL SELECT 'slot', slot_name::text, NULL, NULL, NULL, age(xmin), 1 FROM pg_replication_slots
) holders`

// HasOldSnapshot reports whether PostgreSQL keeps the dead rows of so many transactions that lookups should take care to skip them.
func HasOldSnapshot(ctx context.Context, s sqldb.Querier) (found bool, err error) {
	const transactions = 2000
	err = s.Get(ctx, sqldb.Q("SELECT COUNT(*) > 0 FROM "+postgresSnapshots+" WHERE age >= $1", transactions), &found)
	return found, err
}

// postgresSnapshot finds the oldest holder. Every later snapshot is as old as a transaction that has written, so of equals that one comes first.
const postgresSnapshot = `SELECT kind, name, COALESCE(who, ''), COALESCE(application, ''), (date_part('epoch', since) * 1000000)::bigint, dead
FROM ` + postgresSnapshots + `, pg_stat_get_dead_tuples($1::text::regclass) dead
WHERE dead >= $2 AND age > 0 AND (since IS NOT NULL OR age >= $3) ORDER BY age DESC, rank, since LIMIT 1`

// mysqlSnapshot finds the oldest transaction that can have a snapshot, if the server has a backlog of rows to purge.
const mysqlSnapshot = `SELECT 'transaction', t.trx_mysql_thread_id, COALESCE(p.user, ''), '',
	TIMESTAMPDIFF(MICROSECOND, '1970-01-01', CONVERT_TZ(t.trx_started, 'SYSTEM', '+00:00')), 0
FROM information_schema.innodb_trx t LEFT JOIN information_schema.processlist p ON p.id = t.trx_mysql_thread_id
WHERE (t.trx_isolation_level = 'REPEATABLE READ' OR p.time >= $1 AND p.command <> 'Sleep') AND t.trx_mysql_thread_id NOT IN (0, CONNECTION_ID())
	AND (SELECT m.count FROM information_schema.innodb_metrics m WHERE m.name = 'trx_rseg_history_len') >= 100
ORDER BY t.trx_started LIMIT 1`

// HarmfulSnapshot returns the snapshot that has kept many dead rows in the queue, or nil. It reads no query's text.
func HarmfulSnapshot(ctx context.Context, s sqldb.Querier, service string, now time.Time) (*Snapshot, error) {
	q := sqldb.Q(postgresSnapshot, s.SchemaPrefix()+"millrace_queue", ManyDead, oldTransactions)
	switch s.Dialect() {
	case sqldb.SQLite:
		return nil, nil
	case sqldb.MySQL:
		q = sqldb.Q(mysqlSnapshot, int(oldSnapshot.Seconds()))
	}
	var dead int64
	found, err := collect(ctx, s, q, func(rows *sql.Rows, o *Snapshot) error {
		return rows.Scan(&o.Kind, &o.Name, &o.User, &o.Application, micros{&o.Since}, &dead)
	})
	if err != nil || len(found) == 0 || now.Sub(found[0].Since) < oldSnapshot {
		return nil, err
	}
	oldest := &found[0]
	if s.Dialect() == sqldb.MySQL { // it counts no dead rows by table, but each message that has passed through the outbox has left one
		err = s.Get(ctx, sqldb.Q("SELECT COUNT(*) FROM (SELECT id FROM millrace_history"+s.Index("PRIMARY")+" WHERE service = $1 AND sent_at > $2 AND id < $4 LIMIT $3) h",
			service, oldest.Since.UnixMicro(), ManyDead, int64(firstDirectID)), &dead)
	}
	if err != nil || dead < ManyDead {
		return nil, err
	}
	return oldest, nil
}
