//go:build integration

package sql_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/sql"
	"github.com/millrace-go/millrace/internal/testenv"
)

func eachServer(t *testing.T, test func(*testing.T, testenv.Database)) {
	t.Helper()
	t.Parallel()
	for _, driver := range []string{"mysql", "postgres"} {
		t.Run(driver, func(t *testing.T) {
			t.Parallel()
			test(t, testenv.NewDatabase(t, driver))
		})
	}
}

func TestSubscribeDuringAnOutage(t *testing.T) {
	eachServer(t, func(t *testing.T, db testenv.Database) {
		linked, link := db.Link(t)
		b := open(t, newStore(t, linked), sql.Config{})
		link.Cut()
		messages, err := b.Subscribe(t.Context(), inventory.Topic)
		require.NoError(t, err)
		for _, err := range []error{b.Declare(t.Context(), inventory), b.Ping(t.Context()), b.Send(t.Context(), outgoing("early"))[0]} {
			require.Error(t, err)
			require.NotErrorIs(t, err, backends.ErrRefused)
			require.NotErrorIs(t, err, backends.ErrUnroutable)
		}

		link.Heal()
		testenv.Eventually(t, "a send to succeed", func() bool { return b.Send(t.Context(), outgoing("late"))[0] == nil })
		assert.Equal(t, "late", testenv.Receive(t, messages).UUID)
		backlog, err := b.Backlog(t.Context(), inventory)
		require.NoError(t, err)
		assert.EqualValues(t, 1, backlog, "it was declared before the first send")
	})
}

func TestAPeerTakesOverFromASilentConsumer(t *testing.T) {
	eachServer(t, func(t *testing.T, db testenv.Database) {
		linked, link := db.Link(t)
		silent, peer := open(t, newStore(t, linked), sql.Config{Lease: time.Second}), open(t, newStore(t, db), sql.Config{})
		messages := consume(t, silent)
		require.NoError(t, peer.Send(t.Context(), outgoing("a"))[0])
		held := testenv.Receive(t, messages)

		link.Cut()
		again := testenv.Receive(t, consume(t, peer))
		assert.Equal(t, "a", again.UUID)
		assert.False(t, backends.IsFirstDelivery(again.Context()))

		link.Heal()
		testenv.Receive(t, held.Context().Done())
	})
}
