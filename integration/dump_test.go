package integration_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/store"
)

var update = flag.Bool("update", false, "write the dumps of the current schema version; never commit a change to those of a released one")

// Every release must open the databases of those before it. Each schema version has a directory of dumps.
//
// Promise: Upgrades.
func TestDumpsOpenWholeAndDrain(t *testing.T) {
	t.Parallel()
	for _, driver := range testenv.Drivers() {
		t.Run(driver, func(t *testing.T) {
			t.Parallel()
			steps, err := store.Migrations(driver)
			require.NoError(t, err)
			for _, step := range steps {
				path := fmt.Sprintf("testdata/schema-%d/%s.sql", step.Version, driver)
				if *update && step.Version == len(steps) {
					s := newDumped(t, driver)
					s.bank().populate()
					s.populate()
					require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o750))
					require.NoError(t, os.WriteFile(path, s.dump(steps), 0o600))
				}
				s := newDumped(t, driver)
				s.restore(path)
				s.requireWhole()
				if step.Version >= bankSince {
					b := s.bank()
					b.open()
					b.requireWhole()
					b.drain()
				}
				s.drain()
			}
		})
	}
}

// populate leaves a message in each state, and names it after that state.
func (s *dumped) populate() {
	ctx := s.Context()
	s.buggy = true
	s.open()
	stop := s.Start(s.r)
	require.NoError(s, s.r.Admin().As("operator").Pause(ctx, "mail"))
	s.publish(paid, "done", outbox.Key("a"))
	s.publish(paid, "discarded")
	s.publish(paid, "dead", outbox.Key(binaryKey))
	s.publish(paid, "behind", outbox.Key(binaryKey))
	s.publish(paid, "large")
	s.publish(paid, "retry", outbox.Key("b"))
	s.await("three poison entries, a retry and a blocked message", func(status admin.Status) bool {
		ledger := handler(status, "ledger")
		return ledger.Poison == 3 && ledger.Retries == 1 && ledger.Blocked == 1 && ledger.Backlog == 1
	})
	require.NoError(s, s.r.Poison().Discard(ctx, s.entry("discarded").ID))
	stop()

	s.open() // so that it has seen the pause
	stop = s.Start(s.r)
	s.publish(shipped, "paused")
	s.await("a message for the paused handler", func(status admin.Status) bool {
		return status.Outbox.Backlog == 0 && handler(status, "mail").Backlog == 1
	})
	stop()

	s.prepare("rolled back")
	require.NoError(s, paid.Settle(ctx, s.r, "rolled back", outbox.Rollback))
	prepared, tx := s.prepare("prepared"), s.begin()
	require.NoError(s, outbox.NewBarrier(s.r.Store()).Enter(ctx, tx, prepared))
	require.NoError(s, tx.Commit())
	s.publish(paid, "delayed", outbox.After(wait))
	s.publish(paid, "pending", outbox.Key("a"))
}

// restore also sets the clock to the time of the dump, so that nothing in it has expired or fallen due.
func (s *dumped) restore(path string) {
	script, err := os.ReadFile(path)
	require.NoError(s, err, "a new schema version needs its dumps: run this test with -update")
	for statement := range strings.SplitSeq(strings.TrimSuffix(strings.ReplaceAll(string(script), "\r", ""), ";\n"), ";\n") {
		_, err := s.DB.ExecContext(s.Context(), statement)
		require.NoError(s, err, statement)
	}
	s.skew = time.Until(s.Stored().LastQueued()) + time.Millisecond // SQLite's clock leaves out the rest of a millisecond
	s.open()
}

func (s *dumped) requireWhole() {
	ctx := s.Context()
	for id, want := range map[string]admin.State{
		"done": admin.Consumed, "discarded": admin.Discarded, "dead": admin.Dead, "large": admin.Dead, "behind": admin.Sent,
		"retry": admin.ConsumeFailed, "paused": admin.Sent, "prepared": admin.Prepared, "delayed": admin.Scheduled, "pending": admin.Sending,
	} {
		logs, err := s.r.Admin().Trace(ctx, id)
		require.NoError(s, err, id)
		require.Len(s, logs, 1, id)
		assert.Equal(s, want, logs[0].State, id)
		unsent := id == "prepared" || id == "delayed" || id == "pending"
		assert.Equal(s, unsent, logs[0].SentAt.IsZero(), "the history of %s", id)
	}
	for _, id := range []string{"dead", "large"} {
		detail, err := s.r.Poison().Get(ctx, s.entry(id).ID)
		require.NoError(s, err)
		assert.Equal(s, payload(id), []byte(detail.Message.Payload))
		assert.Equal(s, id == "dead", detail.HoldsKey)
		require.Len(s, detail.Attempts, 1)
		assert.Equal(s, errBug.Error(), detail.Attempts[0].Error)
	}
	actions, err := s.r.Admin().Audit(ctx, 0, 0)
	require.NoError(s, err)
	require.Len(s, actions, 1)
	assert.Equal(s, []string{"operator", "pause"}, []string{actions[0].Actor, actions[0].Action})
	require.ErrorIs(s, paid.Settle(ctx, s.r, "rolled back", outbox.Commit), outbox.ErrConflict)
}

func (s *dumped) drain() {
	ctx := s.Context()
	s.publish(paid, "done", outbox.Key("a")) // the inbox knows these two
	s.publish(paid, "discarded")
	s.publish(paid, "new", outbox.Key(binaryKey))
	stop := s.Start(s.r)
	s.await("what is due", func(status admin.Status) bool {
		ledger := handler(status, "ledger")
		return status.Outbox.Backlog == 0 && ledger.Backlog == 2 && ledger.Blocked == 2
	})
	require.Equal(s, []string{"pending"}, s.takeEffects())

	require.NoError(s, s.r.Poison().Replay(ctx, s.entry("dead").ID))
	s.await("the freed key", func(status admin.Status) bool { return handler(status, "ledger").Backlog == 0 })
	require.Equal(s, []string{"dead", "behind", "new"}, s.takeEffects())
	stop()

	s.skew += 2 * wait
	s.open()
	require.NoError(s, s.r.Poison().Replay(ctx, s.entry("large").ID))
	require.NoError(s, s.r.Admin().Resume(ctx, "mail"))
	s.Start(s.r)
	testenv.Eventually(s, "empty queues", func() bool { return s.Stored().Queued().Count()+s.Stored().KeysInUse().Count() == 0 })
	require.ElementsMatch(s, []string{"large", "paused", "retry, attempt 2", "delayed", "prepared"}, s.takeEffects())
	open, err := s.r.Poison().Count(ctx, poison.Filter{})
	require.NoError(s, err)
	require.Zero(s, open)
}
