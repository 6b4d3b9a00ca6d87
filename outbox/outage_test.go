//go:build integration

package outbox_test

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/testshop"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/store"
)

func eachServer(t *testing.T, test func(t *testing.T, db testenv.Database)) {
	t.Parallel()
	for _, driver := range []string{"mysql", "postgres"} {
		t.Run(driver, func(t *testing.T) {
			t.Parallel()
			test(t, testenv.NewDatabase(t, driver))
		})
	}
}

type lines chan string

func (l lines) Write(p []byte) (int, error) {
	l <- string(p)
	return len(p), nil
}

func TestForwarderOutlastsADatabaseOutage(t *testing.T) {
	eachServer(t, func(t *testing.T, db testenv.Database) {
		s, logged := testshop.NewBare(t, teststore.Open(t, db, 0), "shop"), make(lines, 1000)
		linked, link := db.Link(t)
		st, err := store.New(t.Context(), linked.Open(t), store.Config{Driver: db.Driver, Logger: slog.New(slog.NewTextHandler(logged, nil))})
		require.NoError(t, err)
		box, err := outbox.New(t.Context(), st, outbox.Config{Service: "shop"})
		require.NoError(t, err)

		// The database goes away between a send and its record.
		cut := sync.OnceFunc(link.Cut)
		to := &transport{answer: func(*message.Message) error { cut(); return nil }}
		s.Go(func(ctx context.Context) error {
			return box.Forward(ctx, to, outbox.ForwardConfig{Senders: 1, Lease: noExpiry})
		})
		publish(s, msg("before", outbox.Key("k")))
		require.Contains(t, testenv.Receive(t, logged), "database call failed; retrying")
		publish(s, msg("during", outbox.Key("k")))
		time.Sleep(500 * time.Millisecond) // the outage lasts several retries
		link.Heal()

		require.Equal(t, []string{"before", "during"}, sentIDs(s, to, 0))
		require.Zero(t, s.Stored().Poison().Count())
		require.Empty(t, logged, "one line is enough")
	})
}

func TestBarrierOutageCostsNoCheck(t *testing.T) {
	eachServer(t, func(t *testing.T, db testenv.Database) {
		s := testshop.NewBare(t, teststore.Open(t, testenv.NewDatabase(t, "sqlite"), 0), "shop")
		linked, link := db.Link(t)
		ledger := teststore.Open(t, linked, 0)
		barrier, tx := outbox.NewBarrier(ledger.Store), ledger.Begin()
		require.NoError(t, barrier.Enter(t.Context(), tx, prepare(s, msg("paid"))))
		require.NoError(t, tx.Commit())

		link.Cut()
		s.DB.Advance(2 * time.Hour)
		tries := 0
		startChecks(s, func(ctx context.Context, p outbox.Prepared, m *message.Message) (outbox.Decision, error) {
			if tries++; tries == 4 {
				link.Heal()
			}
			return barrier.Check(ctx, p, m)
		}, outbox.CheckConfig{Checks: 1})
		require.Equal(t, []string{"paid"}, sentIDs(s, forwarding(s), 0))
	})
}

// Each checkout cancels a timer and publishes while the other is open, which a locking read would deadlock.
//
// Promise: Sent if and only if committed.
func TestCheckoutsDoNotWaitForEachOther(t *testing.T) {
	eachServer(t, func(t *testing.T, db testenv.Database) {
		s := testshop.NewBare(t, teststore.Open(t, db, 0), "shop")
		publish(s, msg("timer a", outbox.After(time.Hour)), msg("timer b", outbox.After(time.Hour)))
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		defer cancel()
		a, b := s.Begin(), s.Begin()
		for id, tx := range map[string]outbox.QueryTx{"timer a": a, "timer b": b, "none a": a, "none b": b} {
			result, err := s.Outbox.Cancel(ctx, tx, topic, id)
			require.NoError(t, err)
			require.Equal(t, strings.HasPrefix(id, "timer"), result == outbox.Cancelled)
		}
		for _, tx := range []outbox.Tx{a, b} {
			require.NoError(t, s.Outbox.Add(ctx, tx, topic, msg("the same id", outbox.Key("the same key"))))
		}
		require.NoError(t, b.Commit())
		require.Len(t, sentIDs(s, forwarding(s), 1), 1, "the forwarder does not wait either")
		require.NoError(t, a.Commit())
		s.Stored().Sent().Await(2)
	})
}
