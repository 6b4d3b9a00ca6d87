package routertest_test

import (
	"context"
	"database/sql"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/routertest"
)

func TestARunReportsProgressAndIsCancelledWhileTheClockStandsStill(t *testing.T) {
	for _, kind := range []string{"external", "transactional"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			h, topic := routertest.New(t, router.Config{}), router.NewTopic[int]("export.asked")
			reported, causes := make(chan struct{}, 2), make(chan error, 2)
			export := func(ctx context.Context, _ int) error {
				router.Progress(ctx, 1, 4, "")
				reported <- struct{}{}
				<-ctx.Done()
				causes <- context.Cause(ctx)
				return ctx.Err()
			}
			if kind == "external" {
				topic.HandleExternal(h.Router, "export", export)
			} else {
				topic.Handle(h.Router, "export", func(ctx context.Context, _ *sql.Tx, n int) error { return export(ctx, n) })
			}
			results := make(chan admin.Outcome, 2)
			go func() { // Deliver returns only when the run has ended
				<-reported
				logs, err := h.Router.Admin().Trace(t.Context(), "e1")
				if assert.NoError(t, err) {
					results <- logs[0].Handlers[0]
				}
				o, err := h.Router.Admin().CancelRun(t.Context(), "export", "e1")
				assert.NoError(t, err)
				results <- o
			}()
			routertest.Deliver(h, topic, 1, outbox.ID("e1"))
			assert.Equal(t, "1 of 4 (25%)", testenv.Receive(t, results).Note)
			assert.Equal(t, admin.Cancelled, testenv.Receive(t, results).State)
			require.ErrorIs(t, testenv.Receive(t, causes), router.ErrCancelled)

			h.Duplicate()
			assert.Empty(t, causes)
			h.RequireNoPoison()
		})
	}
}
