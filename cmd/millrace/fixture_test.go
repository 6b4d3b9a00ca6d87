package main

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/testshop"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

// program is the built CLI.
var program string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "millrace")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	program = filepath.Join(dir, "millrace")
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", program, ".").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("build the CLI: %v\n%s", err, out))
	}
	m.Run()
}

// bank is a service whose handler "ledger" books payments, and an operator's terminal beside it.
type bank struct {
	*testshop.Shop
	config string
	topic  router.Topic[int]
	buggy  atomic.Bool
}

func newBank(t *testing.T, db testenv.Database, transport string) *bank {
	b := &bank{Shop: testshop.New(t, db, "sql", router.WithTransports(transports...)), config: filepath.Join(t.TempDir(), "millrace.yaml"), topic: router.NewTopic[int](testenv.Name(t, "paid"))}
	yaml := fmt.Sprintf("service: %s\ndatabase: {driver: %s, dsn: %q}\ntransport: %s\n", testenv.Name(t, "bank"), db.Driver, db.DSN, transport)
	require.NoError(t, os.WriteFile(b.config, []byte(yaml), 0o600))
	var err error
	b.Config, err = router.LoadConfig(b.config)
	require.NoError(t, err)
	b.Exec("CREATE TABLE books (amount INT)")
	return b
}

func sqliteBank(t *testing.T) *bank {
	t.Parallel()
	return newBank(t, testenv.NewDatabase(t, "sqlite"), "{kind: sql}")
}

// start runs an instance with the ledger.
func (b *bank) start() (stop func()) {
	r := b.Router()
	b.topic.Handle(r, "ledger", func(ctx context.Context, tx *sql.Tx, amount int) error {
		if _, err := tx.ExecContext(ctx, fmt.Sprintf("INSERT INTO books VALUES (%d)", amount)); err != nil || !b.buggy.Load() {
			return err
		}
		return middleware.Permanent(fmt.Errorf("payment %d has no currency", amount))
	})
	return b.Start(r)
}

// pay publishes each amount of a range, with the id PAY:amount.
func (b *bank) pay(from, to int, opts ...outbox.Option) {
	r := b.Router()
	tx, err := b.DB.BeginTx(b.Context(), nil)
	require.NoError(b.T, err)
	for amount := from; amount <= to; amount++ {
		require.NoError(b.T, b.topic.Publish(b.Context(), r, tx, amount, append(opts, outbox.ID(fmt.Sprint("PAY:", amount)))...))
	}
	require.NoError(b.T, tx.Commit())
}

// await waits, without the CLI, until the outbox is empty and the handler is as wanted.
func (b *bank) await(what string, done func(admin.HandlerStatus) bool) {
	a := b.Router().Admin()
	testenv.Eventually(b.T, what, func() bool {
		status, err := a.Status(b.Context())
		require.NoError(b.T, err)
		return status.Outbox.Backlog == 0 && done(status.Handlers[0])
	})
}

// balances waits until nothing is left to do, and requires that the payments 1 to n were each booked once.
func (b *bank) balances(n int) {
	var entries, distinct, sum int
	b.await("every payment", func(h admin.HandlerStatus) bool {
		require.NoError(b.T, b.DB.QueryRowContext(b.Context(), "SELECT COUNT(*), COUNT(DISTINCT amount), COALESCE(SUM(amount), 0) FROM books").Scan(&entries, &distinct, &sum))
		return entries >= n && h.Backlog == 0
	})
	require.Equal(b.T, []int{n, n, n * (n + 1) / 2}, []int{entries, distinct, sum})
}

func (b *bank) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(b.Context(), program, args...)
	cmd.Env = append(os.Environ(), "MILLRACE_CONFIG="+b.config, "MILLRACE_ACTOR=ops")
	return cmd
}

// typing runs the CLI with input, and requires an exit code.
func (b *bank) typing(input string, code int, args ...string) (stdout, stderr string) {
	b.Helper()
	var out, errs bytes.Buffer
	cmd := b.command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &out, &errs
	err := cmd.Run()
	b.Logf("$ millrace %s\n%.2000s%s", strings.Join(args, " "), &out, &errs)
	require.Equal(b.T, code, cmd.ProcessState.ExitCode(), "%v", err)
	return out.String(), errs.String()
}

// run returns all that a command prints. Its arguments are separated by spaces.
func (b *bank) run(code int, args string) string {
	b.Helper()
	stdout, stderr := b.typing("", code, strings.Fields(args)...)
	return stdout + stderr
}

func read[T any](b *bank, code int, args string) (result T) {
	b.Helper()
	stdout, _ := b.typing("", code, strings.Fields(args+" --json")...)
	require.NoError(b.T, json.Unmarshal([]byte(stdout), &result))
	return result
}
