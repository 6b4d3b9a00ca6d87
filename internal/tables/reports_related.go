package tables

import (
	"context"
	"database/sql"
	"strings"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// This file has the queries behind the view of many services.

// among is the SQL for: the column is one of the [sqldb.Texts] in $1.
func among(db *sqldb.DB, column string) string {
	return column + db.Pick(" IN ($1)", " = ANY($1::bytea[])", " IN ($1)")
}

// LinkedIDs returns the ids of up to limit sent messages whose link has the value, newest first.
func (history) LinkedIDs(ctx context.Context, s sqldb.Querier, link Link, value string, limit int) ([]string, error) {
	// The sum keeps the planner on the link's index.
	return sqldb.Column[string](ctx, s, sqldb.Q("SELECT msg_id FROM millrace_history WHERE "+string(link)+" = $1 ORDER BY sent_at + 0 DESC LIMIT $2", []byte(value), limit))
}

// Kin describes the waiting messages to find. A message must match any one of the fields.
type Kin struct {
	// Causes must not be empty.
	Causes       []string
	Key          string
	Correlations []string
}

// Related returns the ids of up to limit waiting messages. It reads only the newest scan of them, and reports whether that was all.
func (queue) Related(ctx context.Context, s sqldb.Querier, k Kin, scan, limit int) (ids []string, whole bool, err error) {
	floor, err := idBeforeNewest(ctx, s, scan)
	if err != nil {
		return nil, false, err
	}
	q := sqldb.Q("", sqldb.Texts(k.Causes), floor, limit)
	matches := []string{among(s.DB, "cause_id")}
	if k.Key != "" {
		matches = append(matches, "msg_key = "+q.Arg([]byte(k.Key)))
	}
	for _, correlation := range k.Correlations {
		matches = append(matches, contains(s.DB, "metadata", q.Arg(correlationField(correlation))))
	}
	q.SQL = "SELECT msg_id FROM millrace_queue" + s.Index("PRIMARY") + " WHERE id > $2 AND (" + strings.Join(matches, " OR ") + ") ORDER BY id DESC LIMIT $3"
	ids, err = sqldb.Column[string](ctx, s, q)
	return ids, floor == 0, err
}

// Traced returns those of the ids that the handler has a trace of: in its inbox, its queue or its open poison.
// It is one statement, so it cannot miss a message that moves meanwhile. The ids must not be empty.
func Traced(ctx context.Context, s sqldb.Querier, sub Subscription, ids []string) (map[string]bool, error) {
	q := sqldb.Q(listedIn(s.DB, "millrace_queue", unindexed(s.DB, "queue")+" = $5")+" UNION ALL "+
		listedIn(s.DB, "millrace_poison", unindexed(s.DB, "service")+" = $3 AND handler = $4 AND state = 'open'")+" UNION ALL "+
		listed(s.DB, "1 = 1", "$6", "millrace_inbox_records"+s.Index("PRIMARY"), "packed_id", "subscriber = "+numberOf("$3", "$4", "$2")),
		sqldb.Texts(ids), sub.Topic, sub.Service, sub.Handler, sub.Queue, packIDs(ids))
	return foundIDs(ctx, s, q)
}

// listed selects those ids of a list that have a row in a table, each with the value of isPacked.
func listed(db *sqldb.DB, isPacked, list, table, column, where string) string {
	if db.Dialect() == sqldb.Postgres { // the subquery makes it look up each id
		return "SELECT k.id, " + isPacked + " FROM unnest(" + list + "::bytea[]) k(id) WHERE (SELECT COUNT(*) FROM " + table + " WHERE " + column + " = k.id AND " + where + ") > 0"
	}
	return "SELECT " + column + ", " + isPacked + " FROM " + table + " WHERE " + column + " IN (" + list + ") AND " + where
}

// listedIn is [listed] for a table of messages, with the ids in $1 and their topic in $2.
func listedIn(db *sqldb.DB, table, where string) string {
	return listed(db, "1 = 0", "$1", table+db.Index(table+"_msg"), "msg_id", "topic = $2 AND "+where)
}

// foundIDs runs a union of [listed].
func foundIDs(ctx context.Context, s sqldb.Querier, q sqldb.Query) (map[string]bool, error) {
	found := map[string]bool{}
	return found, s.Each(ctx, q, func(rows *sql.Rows) error {
		var id string
		var isPacked bool
		err := rows.Scan(&id, &isPacked)
		if isPacked {
			id = unpackID(id)
		}
		found[id] = true
		return err
	})
}

// Topics returns the topics of the window's rows.
func (w Window) Topics(ctx context.Context, s sqldb.Querier) ([]string, error) {
	q := sqldb.Q("SELECT DISTINCT topic FROM millrace_history WHERE service = $1 AND sent_at >= $2 AND sent_at <= $3", w.Service, w.Since.UnixMicro(), w.Until.UnixMicro())
	if w.Topic != "" {
		q.SQL += " AND topic = " + q.Arg(w.Topic)
	}
	if w.MessageID != "" {
		q.SQL += " AND msg_id = " + q.Arg([]byte(w.MessageID))
	}
	q.SQL += " ORDER BY topic"
	return sqldb.Column[string](ctx, s, q)
}

// Rates returns the messages a second that the service has sent on each topic since a time.
// A topic that was used only before that has the rate 0.
func (history) Rates(ctx context.Context, s sqldb.Querier, service string, since, now time.Time) (map[string]float64, error) {
	return rates(ctx, s, sqldb.Q("SELECT topic AS name, sent_at AS moment FROM millrace_history"+s.Index("PRIMARY")+" WHERE service = $1 ORDER BY sent_at", service), since, now)
}

// rates reads a bounded sample of the newest rows. If that does not reach back to since, the rates are those of the time that it covers.
func rates(ctx context.Context, s sqldb.Querier, q sqldb.Query, since, now time.Time) (map[string]float64, error) {
	const sample = 10_000
	found, read, oldest := map[string]float64{}, 0, now
	q.SQL = "SELECT name, COUNT(*), COUNT(CASE WHEN moment > " + q.Arg(since.UnixMicro()) + " THEN 1 END), MIN(moment) FROM (" + q.SQL + " DESC LIMIT " + q.Arg(sample) + ") newest GROUP BY name"
	err := s.Each(ctx, q, func(rows *sql.Rows) error {
		var name string
		var all, recent int
		var first time.Time
		err := rows.Scan(&name, &all, &recent, micros{&first})
		if found[name], read = float64(recent), read+all; first.Before(oldest) {
			oldest = first
		}
		return err
	})
	if read == sample && oldest.After(since) {
		since = oldest
	}
	for name := range found {
		found[name] /= max(now.Sub(since), time.Millisecond).Seconds()
	}
	return found, err
}
