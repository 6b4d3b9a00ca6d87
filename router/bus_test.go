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
		s.cfg.Transport.Driver, s.cfg.Transport.DSN = database.Driver, database.DSN
		// The inbox would hide a second delivery.
		noInbox := router.ReplaceChain(func(router.Chain) []message.HandlerMiddleware { return nil })
		start := func() (*router.Router, func()) {
			r := s.router()
			s.topic.Handle(r, "stock", recorder("stock"), noInbox)
			s.topic.Handle(r, "ledger", recorder("ledger"), noInbox, router.Ordered(), router.AllowKeyless())
			return r, s.run(r)
		}
		r, stop := start()
		s.publish(r, 1)
		s.awaitEmptyQueues()
		s.expect("stock", 1)
		s.expect("ledger", 1)
		stop()

		// The bus's queues are still there, and nobody reads them.
		require.NoError(t, s.router().Admin().AbandonTransport(t.Context()))
		s.use("sql")
		r, _ = start()
		s.publish(r, 2)
		s.expect("stock", 1, 2)
		s.expect("ledger", 1, 2)
	})
}
