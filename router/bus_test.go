package router_test

import (
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/router"
)

func TestABusInTheServicesOwnDatabaseDeliversOnce(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, database testenv.Database) {
		s := newShop(t, database, "sql")
		s.Config.Transport.Driver, s.Config.Transport.DSN = database.Driver, database.DSN
		// The inbox would hide a second delivery.
		noInbox := router.ReplaceChain(func(router.Chain) []message.HandlerMiddleware { return nil })
		start := func() (*router.Router, func()) {
			r := s.Router()
			s.Topic.Handle(r, "stock", recorder("stock"), noInbox)
			s.Topic.Handle(r, "ledger", recorder("ledger"), noInbox, router.Ordered(), router.AllowKeyless())
			return r, s.Start(r)
		}
		r, stop := start()
		s.Publish(r, 1)
		s.Stored().Queued().Await(0)
		s.Expect("stock", 1)
		s.Expect("ledger", 1)
		stop()

		// The bus's queues are still there, and nobody reads them.
		require.NoError(t, s.Router().Admin().AbandonTransport(t.Context()))
		s.Use("sql")
		r, _ = start()
		s.Publish(r, 2)
		s.Expect("stock", 1, 2)
		s.Expect("ledger", 1, 2)
	})
}
