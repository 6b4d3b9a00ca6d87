package sqldb

import (
	"context"
	"strconv"
	"strings"
	"time"
)

// postgresLimits are the time limits that the application's connections have, in milliseconds. Zero is no limit.
// They are read once, because asking in each transaction costs the server about as much as changing them.
type postgresLimits struct{ idle, statement, lock int64 }

func (l *postgresLimits) read(ctx context.Context, s Querier) error {
	setting := func(name string) string {
		return "(SELECT setting::bigint FROM pg_settings WHERE name = '" + name + "')"
	}
	return s.Get(ctx, Q("SELECT "+setting("idle_in_transaction_session_timeout")+", "+setting("statement_timeout")+", "+setting("lock_timeout")), &l.idle, &l.statement, &l.lock)
}

// expression returns SQL that is true, and that changes the settings until the transaction ends. It is "" if none changes.
func (l *postgresLimits) expression(s settings) string {
	var changes []string
	limit := func(name string, wanted time.Duration, current int64) {
		ms := min(wanted, 20*24*time.Hour).Milliseconds() // it must fit in 32 bits
		if ms > 0 && (current == 0 || current > ms) {     // a stricter limit stays
			changes = append(changes, setLocal(name, strconv.FormatInt(ms, 10)))
		}
	}
	limit("idle_in_transaction_session_timeout", s.maxIdle, l.idle)
	limit("statement_timeout", s.maxStatement, l.statement)
	if s.useIndexes {
		changes = append(changes, setLocal("enable_seqscan", "off"), setLocal("enable_bitmapscan", "off"), setLocal("jit", "off"), setLocal("plan_cache_mode", "force_generic_plan"))
	}
	return strings.Join(changes, " AND ")
}

func setLocal(name, value string) string {
	return "set_config('" + name + "', '" + value + "', true) IS NOT NULL"
}

// insertNoWaitPostgres sends the pending settings and a short lock_timeout inside the insert's first row, which saves a round trip.
// The wait is not zero, because PostgreSQL also locks briefly when it extends a table.
func (tx *Tx) insertNoWaitPostgres(ctx context.Context, insert Query, rows int) (int64, error) {
	before := setLocal("lock_timeout", "50")
	if tx.pending != "" {
		before += " AND " + tx.pending
	}
	insert.SQL = strings.Replace(insert.SQL, "{now}", "CASE WHEN "+before+" THEN {now} END", 1)
	restore := setLocal("lock_timeout", strconv.FormatInt(tx.postgres.lock, 10))
	if tx.pending = ""; rows == 1 {
		insert.SQL += " RETURNING " + restore
		return tx.Exec(ctx, insert)
	}
	n, err := tx.Exec(ctx, insert) // RETURNING would run after the first row, and the others would wait
	if err != nil {
		return 0, err
	}
	return n, tx.Do(ctx, Q("SELECT "+restore))
}
