package saga_test

import (
	"context"
	"database/sql"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/routertest"
	"github.com/millrace-go/millrace/saga"
)

func TestARenamedSagaGoesOnWithItsInstances(t *testing.T) {
	t.Parallel()
	cfg := router.Config{Service: "test", Database: router.DatabaseConfig{Driver: "sqlite", DSN: filepath.Join(t.TempDir(), "shop.db")}}
	db, err := cfg.Database.Open()
	require.NoError(t, err)
	defer db.Close()
	placed, self := router.NewTopic[string]("placed"), func(id string) string { return id }
	charge := saga.NewAction("charge", router.NewTopic[string]("charge"), router.NewTopic[string]("refund"))
	var events []string
	note := func(event string) { events = append(events, event) }
	declare := func(r *router.Router, name string, action saga.Action[string], opts ...router.HandlerOption) {
		sg := saga.New[string](r, name, opts...)
		saga.Start(sg, placed, self, func(_ context.Context, s *saga.Instance[string], id string) error {
			s.State = id
			note("started")
			return nil
		})
		saga.Step(sg, action, time.Hour, self)
		sg.OnCompleted(func(context.Context, *saga.Instance[string]) error { note("completed"); return nil })
		action.Handle(r, func(context.Context, *sql.Tx, *string) error { note("charged"); return nil }, func(context.Context, *sql.Tx, string) error { return nil })
	}
	t.Run("before", func(t *testing.T) {
		h := routertest.NewOn(t, db, cfg)
		declare(h.Router, "checkout", charge)
		h.Outage() // the command stays in the outbox
		routertest.Deliver(h, placed, "order-1", outbox.ID("a"))
	})
	t.Run("without Formerly", func(t *testing.T) {
		r, err := router.New(t.Context(), cfg, db)
		require.NoError(t, err)
		declare(r, "purchase", charge)
		assert.ErrorContains(t, r.Run(testenv.Patience(t)), "renamed saga")
	})
	t.Run("after", func(t *testing.T) {
		h := routertest.NewOn(t, db, cfg)
		renamed := saga.NewAction("pay", router.NewTopic[string]("charge"), router.NewTopic[string]("refund")).Formerly("charge")
		declare(h.Router, "purchase", renamed, router.Formerly("checkout"))
		routertest.Deliver(h, placed, "order-1", outbox.ID("a"))
		h.RequireNoPoison()
	})
	assert.Equal(t, []string{"started", "charged", "completed"}, events)
}
