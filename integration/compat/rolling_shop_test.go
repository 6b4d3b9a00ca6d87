//go:build integration

package compat_test

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
)

// A shop is the database and the config that the instances of one test share.
type shop struct {
	*testing.T
	db       *sql.DB
	driver   string
	config   string // the file's path
	accounts map[string]bool
	running  []*instance
}

// The small prefetch makes the instances share the work.
// The later attempts outlast the test, so that only a permanent error becomes poison.
const shopConfig = `
service: %s
database: {driver: %s, dsn: %q}
transport: {kind: %s, url: %q}
retry: {attempts: 2, initial: 20ms, max: 200ms, later: [50ms%s]}
handlers:
  ledger: {concurrency: 3, prefetch: 3}
  mail: {concurrency: 3, prefetch: 3}
`

func newShop(t *testing.T, db testenv.Database, transport string) *shop {
	s := &shop{T: t, db: db.Open(t), driver: db.Driver, config: filepath.Join(t.TempDir(), "millrace.yaml"), accounts: map[string]bool{}}
	service := testenv.Name(t, "rolling")
	if transport == "amqp" {
		t.Cleanup(func() { testenv.WipeAMQP(t, service, service+".orders", "ledger", "mail") })
	}
	config := fmt.Sprintf(shopConfig, service, db.Driver, db.DSN, transport, testenv.AMQPURL(t), strings.Repeat(", 500ms", 500))
	require.NoError(t, os.WriteFile(s.config, []byte(config), 0o600))

	serial := map[string]string{"mysql": "SERIAL", "postgres": "SERIAL", "sqlite": "INTEGER"}[db.Driver]
	s.exec("CREATE TABLE accounts (name VARCHAR(40) PRIMARY KEY, orders INTEGER NOT NULL)")
	s.exec("CREATE TABLE orders (account VARCHAR(40), number INTEGER, kind VARCHAR(40), published_by VARCHAR(40), PRIMARY KEY (account, number))")
	// No unique index guards the effects, so that a duplicate would be seen.
	s.exec("CREATE TABLE effects (id " + serial + " PRIMARY KEY, handler VARCHAR(40), account VARCHAR(40), number INTEGER, handled_by VARCHAR(40))")
	s.exec("CREATE INDEX effects_of_order ON effects (account, number)")
	for i := range 5 { // those of the service's own traffic
		s.openAccount(fmt.Sprint("account-", i))
	}
	return s
}

func (s *shop) openAccount(key string) {
	if !s.accounts[key] {
		s.exec("INSERT INTO accounts (name, orders) VALUES ('" + key + "', 0)")
		s.accounts[key] = true
	}
}

func (s *shop) publish(by *instance, kind, key string) {
	s.Helper()
	s.openAccount(key)
	by.ask("publish", kind, key)
}

func (s *shop) exec(statement string) {
	s.Helper()
	_, err := s.db.ExecContext(s.Context(), statement)
	require.NoError(s, err, statement)
}

func (s *shop) count(query string) (n int) {
	s.Helper()
	require.NoError(s, s.db.QueryRowContext(s.Context(), query).Scan(&n), query)
	return n
}
