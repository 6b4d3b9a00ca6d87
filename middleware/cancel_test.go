package middleware_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/router"
)

func TestARunOnAStockRouterIsCancelledForGood(t *testing.T) {
	for _, dedups := range []bool{true, false} {
		t.Run(fmt.Sprint("dedup ", dedups), func(t *testing.T) {
			in := onSQLite(t)
			var chain []message.HandlerMiddleware
			if dedups {
				inbox := must(middleware.NewInbox(in.Store, middleware.InboxConfig{External: true}))
				chain = append(chain, must(middleware.Dedup(middleware.DedupConfig{Deduper: inbox, Service: service})))
			}
			pubSub, causes := newPubSub(t), make(chan error, 10)
			serve(t, newQueue(in, pubSub), func(msg *message.Message) error {
				router.Progress(msg.Context(), 1, 2, "")
				<-msg.Context().Done()
				causes <- context.Cause(msg.Context())
				return errBoom
			}, chain...)
			publish(t, pubSub, "1")
			in.Stored().Queued().Claimed().Await(1)

			operator := must(admin.New(t.Context(), in.Peer().Store, admin.Config{Service: service}))
			testenv.Eventually(t, "the run", func() bool { return must(operator.Trace(t.Context(), "1"))[0].State == admin.Running })
			_, err := operator.CancelRun(t.Context(), handler, "1")
			require.NoError(t, err)
			require.ErrorIs(t, testenv.Receive(t, causes), router.ErrCancelled)
			in.Stored().Queued().Await(0)
			assert.Empty(t, causes)
			assert.Equal(t, dedups, in.Stored().Recorded().As("cancelled").Count() == 1)
		})
	}
}
