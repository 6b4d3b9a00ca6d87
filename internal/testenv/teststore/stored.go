package teststore

import (
	"database/sql"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/store"
)

// Stored is what Millrace keeps in one database. Tests look at it and change it only through this type,
// so that a change of the tables changes no test. Its methods fail the test on any error.
type Stored struct {
	t      testing.TB
	db     *sqldb.DB
	schema string
}

// Of looks through a store, so it has that store's clock and schema.
func Of(t testing.TB, st *store.Store) Stored { return Stored{t: t, db: instance.Of(st).DB} }

// In looks at a pool's default schema, by the database's own clock.
func In(t testing.TB, driver string, pool *sql.DB) Stored {
	t.Helper()
	dialect, err := sqldb.ParseDialect(driver)
	require.NoError(t, err)
	return Stored{t: t, db: sqldb.New(pool, dialect, slog.New(slog.DiscardHandler))}
}

// Schema looks at another schema, whose name is quoted for the database.
func (s Stored) Schema(quoted string) Stored {
	s.schema = quoted + "."
	return s
}

func (s Stored) do(statement string, args ...any) {
	s.t.Helper()
	require.NoError(s.t, s.db.Pool().Do(s.t.Context(), sqldb.Q(statement, args...)))
}

func (s Stored) all(table string) Set { return Set{stored: s, table: table} }

// Queued is every message that waits: in an outbox, for a handler, for a decision or for a timer.
func (s Stored) Queued() Set { return s.all("queue").where("queue NOT LIKE 'sent/%'") }

// LargePayloads is those that the history has left where they were published.
func (s Stored) LargePayloads() Set { return s.all("queue").where("queue LIKE 'sent/%'") }

// Sent is the history: the messages that a transport has taken.
func (s Stored) Sent() Set { return s.all("history") }

// Recorded is the inbox: one record for each message that a handler is done with.
func (s Stored) Recorded() Set { return s.all(records) }

const records = "inbox_records"

// Subscribers is the handlers that the inbox has given a number, once for each topic.
func (s Stored) Subscribers() Set { return s.all("inbox_subscribers") }

// Poison is the poison entries, in any state.
func (s Stored) Poison() Set { return s.all("poison") }

// PoisonParts is the pieces in which poison entries keep their messages.
func (s Stored) PoisonParts() Set { return s.all("poison_parts") }

// PoisonBodies has one member for each message in [Stored.PoisonParts].
func (s Stored) PoisonBodies() Set { return s.PoisonParts().where("part = 'id'") }

// KeysInUse is the keys whose turn a message or a poison entry has.
func (s Stored) KeysInUse() Set { return s.all("holders").where("holder <> 0") }

// Decisions is what became of each prepared message.
func (s Stored) Decisions() Set { return s.all("decisions") }

// Undecided is the prepared messages that have no decision yet.
func (s Stored) Undecided() Set { return s.Decisions().where("decision = 'unknown'") }

// Barriers is the records of the work behind prepared messages.
func (s Stored) Barriers() Set { return s.all("barriers") }

// Subscriptions is the handlers that have registered.
func (s Stored) Subscriptions() Set { return s.all("subscriptions") }

// Gates is the handlers' rate limits and breakers.
func (s Stored) Gates() Set { return s.all("gates") }

// Backfills is the backfills of handlers.
func (s Stored) Backfills() Set { return s.all("backfills") }

// Claims is the work outside a transaction that an instance is doing now.
func (s Stored) Claims() Set { return s.all("claims") }

// Heartbeats has one member for each instance.
func (s Stored) Heartbeats() Set { return s.all("instances") }

// Topics is what each service does with a topic.
func (s Stored) Topics() Set { return s.all("topics") }

// Chores is the turns of periodic work.
func (s Stored) Chores() Set { return s.all("turns") }

// Schedules is the cron schedules.
func (s Stored) Schedules() Set { return s.all("schedules") }

// Answers are the records of requests.
func (s Stored) Answers() Set { return s.all("answers") }

// Sagas is the instances of sagas, and the records of their participants.
func (s Stored) Sagas() Set { return s.all("sagas") }

// Jobs is the operators' replays and discards.
func (s Stored) Jobs() Set { return s.all("jobs") }

// Audit is the log of what operators changed.
func (s Stored) Audit() Set { return s.all("audit") }

// Migrations is the versions of the schema that the database has reached.
func (s Stored) Migrations() Set { return s.all("migrations") }

// A Set is some records of one kind. It is read anew for each call.
type Set struct {
	stored     Stored
	table      string
	conditions []string // with a ? for each argument
	args       []any
}

// Table is for a test of a grant, of an error that names the table, or of a search in all tables.
func (s Set) Table() string { return s.stored.schema + "millrace_" + s.table }

func (s Set) where(condition string, args ...any) Set {
	s.conditions, s.args = append(slices.Clip(s.conditions), condition), append(slices.Clip(s.args), args...)
	return s
}

// query adds the set's conditions to the start of a statement, and numbers the placeholders of both.
func (s Set) query(start string, args ...any) sqldb.Query {
	if len(s.conditions) > 0 {
		start += " WHERE " + strings.Join(s.conditions, " AND ")
	}
	var q sqldb.Query
	for _, arg := range slices.Concat(args, s.args) {
		start = strings.Replace(start, "?", q.Arg(arg), 1)
	}
	q.SQL = start
	return q
}

func (s Set) change(start string, args ...any) {
	s.stored.t.Helper()
	q := s.query(start, args...)
	s.stored.do(q.SQL, q.Args...)
}

func (s Set) set(assignments string, args ...any) {
	s.stored.t.Helper()
	s.change("UPDATE "+s.Table()+" SET "+assignments, args...)
}

func column[T any](s Set, expression, order string) []T {
	s.stored.t.Helper()
	q := s.query("SELECT " + expression + " FROM " + s.Table())
	q.SQL += order
	values, err := sqldb.Column[T](s.stored.t.Context(), s.stored.db.Pool(), q)
	require.NoError(s.stored.t, err)
	return values
}

// Count returns the size of the set.
func (s Set) Count() int {
	s.stored.t.Helper()
	return column[int](s, "COUNT(*)", "")[0]
}

// Await waits until the set has exactly n members.
func (s Set) Await(n int) {
	s.stored.t.Helper()
	testenv.Eventually(s.stored.t, fmt.Sprint(n, " of ", s), func() bool { return s.Count() == n })
}

// AwaitAtLeast waits until the set has n members or more.
func (s Set) AwaitAtLeast(n int) {
	s.stored.t.Helper()
	testenv.Eventually(s.stored.t, fmt.Sprint(n, " or more of ", s), func() bool { return s.Count() >= n })
}

func (s Set) String() string {
	q := s.query(s.Table())
	return fmt.Sprint(q.SQL, " ", q.Args)
}
