package layers_test

import (
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/jmoiron/sqlx"
	"github.com/stretchr/testify/require"
	"gorm.io/driver/mysql"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/millrace-go/millrace/examples/layers"
	"github.com/millrace-go/millrace/examples/layers/withgorm"
	"github.com/millrace-go/millrace/examples/layers/withpgx"
	"github.com/millrace-go/millrace/examples/layers/withsql"
	"github.com/millrace-go/millrace/examples/layers/withsqlc"
	"github.com/millrace-go/millrace/examples/layers/withsqlcpgx"
	"github.com/millrace-go/millrace/examples/layers/withsqlx"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/testshop"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/pgxrouter"
)

func TestDatabaseSQL(t *testing.T) {
	on(t, []string{"sqlite", "postgres"}, func(s *testshop.Shop, r *router.Router) {
		check(s, r, func(o layers.Order) error { return withsql.Pay(s.Context(), r, s.DB, o) }, withsql.Ship)
	})
}

func TestSqlc(t *testing.T) {
	on(t, []string{"sqlite", "postgres"}, func(s *testshop.Shop, r *router.Router) {
		queries := withsqlc.New(s.DB)
		check(s, r, func(o layers.Order) error { return withsqlc.Pay(s.Context(), r, s.DB, queries, o) }, withsqlc.Ship(queries))
	})
}

func TestSqlx(t *testing.T) {
	on(t, testenv.Drivers(), func(s *testshop.Shop, r *router.Router) {
		db := sqlx.NewDb(s.DB, s.Database.Driver)
		check(s, r, func(o layers.Order) error { return withsqlx.Pay(s.Context(), r, db, o) }, withsqlx.Ship(db))
	})
}

func TestGORM(t *testing.T) {
	t.Parallel()
	for _, prepare := range []bool{false, true} {
		t.Run(fmt.Sprint("PrepareStmt=", prepare), func(t *testing.T) {
			on(t, testenv.Drivers(), func(s *testshop.Shop, r *router.Router) {
				// SQLite understands this much of PostgreSQL's dialect, and GORM's own would link a second driver.
				dialect := postgres.New(postgres.Config{Conn: s.DB})
				if s.Database.Driver == "mysql" {
					dialect = mysql.New(mysql.Config{Conn: s.DB})
				}
				db, err := gorm.Open(dialect, &gorm.Config{PrepareStmt: prepare, Logger: logger.Discard})
				require.NoError(s, err)
				check(s, r, func(o layers.Order) error { return withgorm.Pay(s.Context(), r, db, o) }, withgorm.Ship(db))

				_, err = withgorm.Tx(db)
				require.ErrorContains(s, err, "not in a transaction", "and no handler left its own on the shared handle")
			})
		})
	}
}

func TestPgx(t *testing.T) {
	onPgx(t, func(s *testshop.Shop, r *router.Router) {
		check(s, r, func(o layers.Order) error { return withpgx.Pay(s.Context(), r, s.Pool, o) }, pgxrouter.Handler(withpgx.Ship))
	})
}

func TestSqlcForPgx(t *testing.T) {
	onPgx(t, func(s *testshop.Shop, r *router.Router) {
		check(s, r, func(o layers.Order) error { return withsqlcpgx.Pay(s.Context(), r, s.Pool, o) }, pgxrouter.Handler(withsqlcpgx.Ship))
	})
}

// onPgx runs test with a router on a pgx pool.
func onPgx(t *testing.T, test func(*testshop.Shop, *router.Router)) {
	t.Parallel()
	if slices.Contains(testenv.Drivers(), "postgres") {
		s := newShop(t, "postgres")
		s.Pool = s.Database.OpenPgx(t)
		test(s, s.Router())
	}
}

//go:embed schema.sql
var schema string

func newShop(t *testing.T, driver string) *testshop.Shop {
	s := testshop.New(t, testenv.NewDatabase(t, driver), "sql")
	s.Exec(slices.Collect(strings.Lines(schema))...)
	return s
}

// on runs test on those of the drivers that this build tests.
func on(t *testing.T, drivers []string, test func(*testshop.Shop, *router.Router)) {
	t.Parallel()
	for _, driver := range testenv.Drivers() {
		if !slices.Contains(drivers, driver) {
			continue
		}
		t.Run(driver, func(t *testing.T) {
			t.Parallel()
			s := newShop(t, driver)
			test(s, s.Router())
		})
	}
}

// check holds a recipe to three things: a commit sends, a rollback does not, and a failed handler writes nothing.
func check(s *testshop.Shop, r *router.Router, pay func(layers.Order) error, ship func(context.Context, *sql.Tx, layers.Order) error) {
	good, refused, doomed := layers.Order{ID: 1, Cents: 100}, layers.Order{ID: 2, Cents: -1}, layers.Order{ID: 3, Cents: 300}
	require.NoError(s, pay(good))
	require.ErrorContains(s, pay(refused), "cents", "the insert fails after the publish")
	require.NoError(s, pay(doomed))
	require.Equal(s, []int{2}, s.Numbers("SELECT COUNT(*) FROM payments"))
	require.Equal(s, 2, s.Stored().Queued().Count(), "the message that was rolled back is not in the outbox")

	layers.Paid.Handle(r, "shipping", func(ctx context.Context, tx *sql.Tx, o layers.Order) error {
		if err := ship(ctx, tx, o); err != nil || o != doomed {
			return err
		}
		return middleware.Permanent(errors.New("failed after its write"))
	})
	s.Start(r)
	s.Stored().Queued().Await(0)

	dead, err := r.Poison().List(s.Context(), poison.Filter{})
	require.NoError(s, err)
	require.Len(s, dead, 1)
	require.Contains(s, dead[0].Error, "failed after its write")
	require.Equal(s, []int{1}, s.Numbers("SELECT COUNT(*) FROM shipments"))
	require.Equal(s, []int{1}, s.Numbers("SELECT COUNT(*) FROM shipments WHERE id = 1 AND cents = 100"))
}
