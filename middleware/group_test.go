package middleware_test

import (
	"database/sql"
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/middleware"
)

var (
	grouped = middleware.InboxConfig{GroupCommit: 4, Concurrency: 1}
	abcd    = []string{"a", "b", "c", "d"}
)

// together lines messages up behind a running one, and returns their errors by id. Each has one attempt.
func (b *books) together(t *testing.T, fn message.NoPublishHandlerFunc, ids ...string) map[string]error {
	running, finish := make(chan struct{}), make(chan struct{})
	// It is alone, so this also shows that nothing waits for a batch to fill.
	lone := start(chain(func(*message.Message) error { close(running); <-finish; return nil }, b.dedup), newMessage(t.Context(), testenv.Name(t, "lone")))
	testenv.Receive(t, running)
	retry, _ := quickRetry(t, middleware.RetryConfig{Attempts: 1})
	var results []<-chan error
	for _, id := range ids {
		results = append(results, start(chain(fn, retry, b.dedup), newMessage(t.Context(), id)))
		testenv.Eventually(t, "a message to line up", func() bool { return b.inbox.Waiting() == len(results) })
	}
	close(finish)
	require.NoError(t, testenv.Receive(t, lone))
	failures := map[string]error{}
	for i, result := range results {
		if err := testenv.Receive(t, result); err != nil {
			failures[ids[i]] = err
		}
	}
	return failures
}

// batchSizes handles messages together, and says how many each transaction held.
func (b *books) batchSizes(t *testing.T, ids ...string) []int {
	sizes := map[*sql.Tx]int{} // one transaction runs at a time
	assert.Empty(t, b.together(t, func(msg *message.Message) error { sizes[txOf(msg)]++; return b.write(msg) }, ids...))
	return slices.Sorted(maps.Values(sizes))
}

func TestWaitingMessagesShareATransaction(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		b, ids := newBooks(in, grouped), []string{"a", "b", "c", "d", "e", "f"}
		assert.Equal(t, []int{2, 4}, b.batchSizes(t, ids...))
		b.batchSizes(t, "g", "a", "h", "i") // one is done
		b.batchSizes(t, "j", "k", "j", "l") // one is there twice
		assert.ElementsMatch(t, append(ids, "g", "h", "i", "j", "k", "l"), b.effects(t))
		assert.Equal(t, []string{"a", "j"}, b.duplicates.all())
	})
}

func TestOneFailureCostsTheInnocentNothing(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		b := newBooks(in, grouped)
		failures := b.together(t, func(msg *message.Message) error {
			assert.Empty(t, msg.Metadata, "left by the batch")
			msg.Metadata["seen"] = "yes"
			err := b.write(msg)
			if msg.UUID == "c" {
				panic("c")
			}
			return err
		}, abcd...)
		require.Len(t, failures, 1)
		require.ErrorContains(t, failures["c"], "panic: c")
		assert.ElementsMatch(t, []string{"a", "b", "d"}, b.effects(t))
		b.checkAutocommit(t)
	})
}

// Promise: One effect per handler.
func TestHandlerThatEndsASharedTransactionLosesNobody(t *testing.T) {
	for name, end := range endings {
		t.Run(name, func(t *testing.T) {
			teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
				b := newBooks(in, grouped)
				failures := b.together(t, func(msg *message.Message) error {
					if err := b.write(msg); err != nil {
						return errors.New("an error that hides its cause")
					}
					if msg.UUID == "b" {
						return end(txOf(msg))
					}
					return nil
				}, abcd...)
				require.Len(t, failures, 1)
				require.ErrorIs(t, failures["b"], sqldb.ErrEnded)
				assert.Equal(t, []int{1, 1}, b.batchSizes(t, "e", "f"), "sharing has ended")
				require.NoError(t, chain(b.write, b.dedup)(newMessage(t.Context(), "b")), "a replay")
				assert.ElementsMatch(t, []string{"a", "b", "c", "d", "e", "f"}, b.effects(t))
				b.checkAutocommit(t)
			})
		})
	}
}

// Promise: One effect per handler.
func TestAHandlerThatCommitsAndThenHangsLosesNobody(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		limited := grouped
		limited.TxLimit = 2 * time.Second
		b := newBooks(in, limited)
		b.together(t, func(msg *message.Message) error {
			if err := b.write(msg); err != nil || msg.UUID != "b" || len(b.effects(t)) > 0 {
				return err
			}
			err := txOf(msg).Commit()
			testenv.Eventually(t, "the others to go on", func() bool { return len(b.effects(t)) == len(abcd) })
			return err
		}, abcd...)
		assert.ElementsMatch(t, abcd, b.effects(t))
		assert.Equal(t, len(abcd)+1, b.Stored().Recorded().Count(), "with the message that they lined up behind")
	})
}

// checkAutocommit asks every connection of a MySQL pool.
func (b *books) checkAutocommit(t *testing.T) {
	if b.Driver != "mysql" {
		return
	}
	testenv.Eventually(t, "the connections to return to the pool", func() bool { return b.Pool.Stats().InUse == 0 })
	for range b.Pool.Stats().Idle {
		var on bool
		require.NoError(t, b.Begin().QueryRowContext(t.Context(), "SELECT @@autocommit").Scan(&on))
		assert.True(t, on)
	}
}

func TestMessagesThatRunAgainDoNotGoAheadOfOneThatWaits(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		b := newBooks(in, grouped)
		var runs []string // one transaction runs at a time
		var waiting <-chan error
		var note message.NoPublishHandlerFunc = func(msg *message.Message) error { runs = append(runs, msg.UUID); return nil }
		assert.Empty(t, b.together(t, func(msg *message.Message) error {
			if waiting != nil {
				return note(msg)
			}
			waiting = start(chain(note, b.dedup), newMessage(t.Context(), "new"))
			testenv.Eventually(t, "the new message to line up", func() bool { return b.inbox.Waiting() == 1 })
			return errors.New("this spoils the batch")
		}, abcd...))
		require.NoError(t, testenv.Receive(t, waiting))
		assert.Equal(t, "new", runs[0])
	})
}
