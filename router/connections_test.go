package router_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/router"
)

// peak remembers the highest value that it was shown.
type peak struct{ atomic.Int64 }

func (p *peak) show(n int64) {
	for old := p.Load(); n > old && !p.CompareAndSwap(old, n); old = p.Load() {
		continue
	}
}

func TestABurstStaysWithinTheHandlersConnections(t *testing.T) {
	everywhere(t, func(s *shop) {
		const handlers, limit = 12, 5
		limitPool(s, 0)
		s.Config.Database.MaxHandlerConnections = limit
		var running atomic.Int64
		var mostRunning, mostConnections peak
		r := s.Router()
		for i := range handlers {
			s.Topic.Handle(r, fmt.Sprint("h", i), func(ctx context.Context, tx *sql.Tx, e event) error {
				defer running.Add(-1)
				mostRunning.show(running.Add(1))
				mostConnections.show(int64(inUse(s)))
				return record(ctx, tx, "all", e.N)
			})
		}
		s.Start(r)
		s.PublishAll(r, 10, nil)
		testenv.Eventually(s, "the effects", func() bool { return len(s.Effects("all")) == 10*handlers })
		assert.LessOrEqual(s, mostRunning.Load(), int64(limit))
		assert.LessOrEqual(s, mostConnections.Load(), int64(4*limit), "with Millrace's own, the test's, and those on their way back to the pool")
	})
}

// Promise: Trouble stays where it is.
func TestASlowHandlerCannotTakeTheLastConnection(t *testing.T) {
	everywhere(t, func(s *shop) {
		limitPool(s, 10)
		r, release, slow := s.Router(), make(chan struct{}), router.NewTopic[event](testenv.Name(s, "slow"))
		var running atomic.Int64
		slow.Handle(r, "slow", func(context.Context, *sql.Tx, event) error {
			running.Add(1)
			if s.Database.Driver == "sqlite" { // it has one writer, so handlers can only take turns
				time.Sleep(10 * time.Millisecond)
			} else {
				<-release
			}
			return nil
		})
		s.Topic.Handle(r, "quick", recorder("quick"))
		s.Start(r)
		defer close(release)
		for range 20 {
			s.InTx(func(tx *sql.Tx) error { return slow.Publish(s.Context(), r, tx, event{}) })
		}
		testenv.Eventually(s, "the slow handler to take its share", func() bool { return running.Load() >= 7 })
		s.PublishAll(r, 50, nil)
		s.Expect("quick", upTo(50)...)
	})
}

func TestBusyHandlersDoNotStarveAnotherSQLitePool(t *testing.T) {
	s := onSQLite(t)
	r := s.Router()
	// Each message publishes the next, so the handler always has work.
	s.Topic.Handle(r, "busy", func(ctx context.Context, tx *sql.Tx, e event) error {
		time.Sleep(50 * time.Millisecond)
		return errors.Join(record(ctx, tx, "busy", e.N), s.Topic.Publish(ctx, r, tx, e))
	})
	s.Start(r)
	s.PublishAll(r, 20, nil)

	impatient := s.Database
	impatient.DSN = strings.Replace(impatient.DSN, "busy_timeout(30000)", "busy_timeout(10000)", 1)
	other := impatient.Open(t)
	for range 3 {
		before := len(s.Effects("busy"))
		testenv.Eventually(t, "the handler to be at work", func() bool { return len(s.Effects("busy")) > before+2 })
		_, err := other.Exec("INSERT INTO effects VALUES ('publisher', 0)")
		require.NoError(t, err)
	}
}

func TestOpenBoundsThePool(t *testing.T) {
	for handlers, want := range map[int]int{0: 40, 5: 15, 90: 120} {
		db, err := router.DatabaseConfig{Driver: "sqlite", DSN: t.TempDir() + "/shop.db", MaxHandlerConnections: handlers}.Open()
		require.NoError(t, err)
		assert.Equal(t, want, db.Stats().MaxOpenConnections)
		require.NoError(t, db.Close())
	}
}
