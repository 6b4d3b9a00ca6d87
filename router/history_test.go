package router_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/store"
)

// whileStockIsAway leaves n messages in the queue of the handler "stock". The test gets a router that has that handler, and is not running yet.
func whileStockIsAway(t *testing.T, n int, test func(s *shop, r *router.Router)) {
	t.Parallel()
	for _, driver := range testenv.Drivers() {
		t.Run(driver, func(t *testing.T) {
			t.Parallel()
			s := newShop(t, testenv.NewDatabase(t, driver), "sql")
			withStock := func() *router.Router {
				r := s.Router()
				s.Topic.Handle(r, "stock", recorder("stock"))
				return r
			}
			s.Start(withStock())()
			forwarder := s.Router()
			stop := s.Start(forwarder)
			s.PublishAll(forwarder, n, func(int) []outbox.Option { return []outbox.Option{outbox.Metadata("till", "7")} })
			awaitHistory(s, n)
			stop()
			require.Equal(t, n, s.Stored().Queued().AtHandlers().Count())
			test(s, withStock())
		})
	}
}

func TestAHandlersQueueCopiesNoPayload(t *testing.T) {
	whileStockIsAway(t, 3, func(s *shop, r *router.Router) {
		assert.Zero(s, s.Stored().Queued().WithOwnPayload().Count())
		s.Start(r)
		s.Expect("stock", 0, 1, 2)
	})
}

func TestAWaitingMessageOutlivesItsHistory(t *testing.T) {
	const messages = 1100 // more than one page of a clean-up
	whileStockIsAway(t, messages, func(s *shop, r *router.Router) {
		s.Stored().Age(8 * 24 * time.Hour)
		require.NoError(s, r.Store().Clean(s.Context(), s.Config.Service, store.Retention{}))
		require.Zero(s, s.Stored().Sent().Count())

		logs, err := r.Admin().Trace(s.Context(), s.Stored().Queued().IDs()[0])
		require.NoError(s, err)
		assert.EqualValues(s, "7", logs[0].Message.Metadata["till"])
		s.Start(r)
		s.Expect("stock", upTo(messages)...)
	})
}

func TestAMessageWhoseHistoryWasDeletedByHandIsPoison(t *testing.T) {
	whileStockIsAway(t, 2, func(s *shop, r *router.Router) {
		s.Stored().Sent().WithID(s.Stored().Sent().IDs()[0]).Delete()
		s.Start(r)
		s.Expect("stock", 1)
		assert.Contains(s, s.AwaitPoison(r, poison.Open, 1)[0].Error, "someone has deleted its row of the history")
	})
}
