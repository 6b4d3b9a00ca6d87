package tables

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"strings"
	"time"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/sqldb"
)

// Correlations is an index of the history by correlation id. Clean-up fills it some time after the
// messages were sent. So sending does not pay for it, and it covers what an earlier release wrote.
//
// A message whose correlation id is the id of its cause is left out: the history's own index finds it.
var Correlations correlations

type correlations struct{}

const (
	// indexedThrough, followed by the service, is the name under which [Marks] stores how far the index reaches.
	indexedThrough = "correlations/"
	// A row of the history is dated before it commits. After commitTime, no earlier row can still appear.
	commitTime = 2 * sqldb.Timeout
)

// contains is the SQL for: the column's bytes contain the argument's.
func contains(db *sqldb.DB, column, arg string) string {
	return db.Pick("INSTR("+column+", "+arg+")", "POSITION("+arg+" IN "+column+")", "INSTR("+column+", "+arg+")") + " > 0"
}

// correlationField is how stored metadata holds a correlation id.
func correlationField(id string) []byte {
	return encodeMetadata(map[string]string{envelope.Correlation: id})
}

// Fill adds the service's next rows of the history to the index, until it has caught up or has worked for the given time.
func (t correlations) Fill(ctx context.Context, db *sqldb.DB, service string, atMost time.Duration) error {
	const page = 2000
	now, err := db.Now(ctx)
	if err != nil {
		return err
	}
	through, err := Marks.Get(ctx, db.Pool(), indexedThrough+service)
	from, end := max(through.UnixMicro(), 0), now.Add(-commitTime).UnixMicro()
	for began := time.Now(); err == nil && from < end && time.Since(began) < atMost; {
		to := end
		err = db.Read(ctx, func(ctx context.Context, s sqldb.Querier) error {
			return s.Get(ctx, sqldb.Q("SELECT COALESCE((SELECT sent_at FROM millrace_history"+s.Index("PRIMARY")+
				" WHERE service = $1 AND sent_at > $2 AND sent_at <= $3 ORDER BY sent_at LIMIT 1 OFFSET $4), $3)", service, from, end, page), &to)
		})
		if err == nil {
			err = t.add(ctx, db, service, from, to)
		}
		from = to
	}
	if errors.Is(err, errErasedMeanwhile) { // the next clean-up reads that page again
		return nil
	}
	return err
}

var errErasedMeanwhile = errors.New("a message that was read may have been erased")

// add indexes the rows that were sent after from and not after to.
func (correlations) add(ctx context.Context, db *sqldb.DB, service string, from, to int64) error {
	const rowsPerInsert = 200
	var inserts []sqldb.Query
	var values [][]string
	q := sqldb.Q("SELECT sent_at, msg_id, metadata FROM millrace_history"+db.Index("PRIMARY")+" WHERE service = $1 AND sent_at > $2 AND sent_at <= $3 AND "+
		contains(db, "metadata", "$4"), service, from, to, []byte(envelope.Correlation))
	var erasures int64
	err := db.Read(ctx, func(ctx context.Context, s sqldb.Querier) (err error) {
		if erasures, err = Erasure.count(ctx, s); err != nil {
			return err
		}
		return s.Each(ctx, q, func(rows *sql.Rows) error {
			var sentAt int64
			var id, encoded []byte
			err := rows.Scan(&sentAt, &id, &encoded)
			metadata := decodeMessage(id, encoded, nil).Metadata
			correlation := metadata[envelope.Correlation]
			if correlation == "" || correlation == metadata[envelope.Causation] {
				return err
			}
			if len(values) == 0 || len(values[len(values)-1]) == rowsPerInsert {
				inserts, values = append(inserts, sqldb.Q("", service)), append(values, nil)
			}
			last := len(values) - 1
			insert := &inserts[last]
			values[last] = append(values[last], "($1, "+insert.Arg(sentAt)+", "+insert.Arg(FitID(correlation))+", "+insert.Arg(id)+")")
			return err
		})
	})
	if err != nil {
		return err
	}
	for i := range inserts {
		inserts[i].SQL = db.InsertNew("millrace_correlations (service, sent_at, correlation, msg_id) VALUES " + strings.Join(values[i], ", "))
	}
	return db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error {
		if n, err := Erasure.Hold(ctx, tx); err != nil || n != erasures {
			return cmp.Or(err, errErasedMeanwhile)
		}
		if err := tx.Do(ctx, inserts...); err != nil {
			return err
		}
		return Marks.Set(ctx, tx.Querier, indexedThrough+service, time.UnixMicro(to))
	})
}

// Correlated is the result of a search by correlation id.
type Correlated struct {
	IDs []string
	// Unless UnreadTo is zero, the history from UnreadFrom to UnreadTo is not in the index yet, and was too long to read.
	UnreadFrom, UnreadTo time.Time
	// UnreadPoison says that only the newest of the open entries were read.
	UnreadPoison bool
}

// Find returns the ids of the service's sent and poison messages that have the correlation id, up to limit from each place.
// Where there is no index it reads at most scan rows. Add the messages whose cause has that id.
func (correlations) Find(ctx context.Context, s sqldb.Querier, service, correlation string, scan, limit int) (found Correlated, err error) {
	// The mark is read first. If the index grows meanwhile, a message is then found twice rather than never.
	through, err := Marks.Get(ctx, s, indexedThrough+service)
	if err != nil {
		return found, err
	}
	var sentFloor, entryFloor int64
	from := max(through.UnixMicro(), 0)
	err = s.Get(ctx, sqldb.Q("SELECT COALESCE((SELECT sent_at FROM millrace_history"+s.Index("PRIMARY")+" WHERE service = $1 AND sent_at > $2 ORDER BY sent_at DESC LIMIT 1 OFFSET $3), 0), "+
		"COALESCE((SELECT id FROM millrace_poison WHERE service = $1 AND state = 'open' ORDER BY id DESC LIMIT 1 OFFSET $4), 0)", service, from, scan, scan/5), &sentFloor, &entryFloor)
	if err != nil {
		return found, err
	}
	if found.UnreadPoison = entryFloor != 0; sentFloor != 0 {
		found.UnreadFrom, found.UnreadTo, from = through, time.UnixMicro(sentFloor), sentFloor
	}
	field := correlationField(correlation)
	for _, q := range []sqldb.Query{
		sqldb.Q("SELECT msg_id FROM millrace_correlations WHERE correlation = $1 AND service = $2 ORDER BY sent_at DESC LIMIT $3", FitID(correlation), service, limit),
		sqldb.Q("SELECT msg_id FROM millrace_history"+s.Index("PRIMARY")+" WHERE service = $1 AND sent_at > $2 AND "+contains(s.DB, "metadata", "$3")+
			" ORDER BY sent_at DESC LIMIT $4", service, from, field, limit),
		sqldb.Q("SELECT p.msg_id FROM millrace_poison p WHERE p.service = $1 AND p.state = 'open' AND p.id > $2 AND (SELECT COUNT(*) FROM millrace_poison_parts x "+
			"WHERE x.poison_id = p.id AND x.part = '"+partMetadata+"' AND "+contains(s.DB, "x.data", "$3")+") > 0 LIMIT $4", service, entryFloor, field, limit),
	} {
		ids, err := sqldb.Column[string](ctx, s, q)
		if err != nil {
			return found, err
		}
		found.IDs = append(found.IDs, ids...)
	}
	return found, nil
}

// Expire deletes the service's rows that are older than keep.
func (correlations) Expire(ctx context.Context, db *sqldb.DB, service string, keep time.Duration) error {
	return expire(ctx, db, "millrace_correlations", "sent_at", service, keep)
}
