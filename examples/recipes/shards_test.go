package recipes_test

import (
	"database/sql"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/backends/kafka"
	"github.com/millrace-go/millrace/backends/nats"
	"github.com/millrace-go/millrace/backends/redis"
	"github.com/millrace-go/millrace/backends/rocketmq"
	"github.com/millrace-go/millrace/examples/recipes"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/router"
)

func TestTransfersBetweenShards(t *testing.T) {
	t.Parallel()
	for _, kind := range testenv.Transports() {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			shards, dbs := openShards(t, kind, 3)
			ctx := t.Context()
			transfer := func(id string, from, to uint, cents int64) error {
				return shards.Transfer(ctx, recipes.Transfer{ID: id, From: from, To: to, Cents: cents})
			}
			require.NoError(t, transfer("a", 0, 1, 10))
			require.NoError(t, transfer("a", 2, 1, 5), "another shard may use the same id")
			require.NoError(t, transfer("b", 0, 2, 20))
			require.Error(t, transfer("a", 0, 1, 10), "a repeated id")
			require.Error(t, transfer("c", 0, 1, 1000), "too little money")
			require.Error(t, transfer("d", 0, 1, -1), "a negative amount")
			require.Error(t, transfer("e", 3, 1, 1), "no such payer")

			// The last shard is not running, which delays only its own transfers.
			dbs[0].Go(shards[:2].Run)
			dbs[1].Await(1, "accounts WHERE cents = 110")
			dbs[2].Go(shards[2:].Run)
			for i, cents := range []int{70, 115, 115} {
				dbs[i].Await(1, fmt.Sprint("accounts WHERE cents = ", cents))
			}

			fleet, err := admin.NewFleet(shards[0].Router.Admin(), shards[1].Router.Admin(), shards[2].Router.Admin())
			require.NoError(t, err)
			journey := fleet.Follow(ctx, "0/a")
			require.Len(t, journey.Steps, 1)
			require.Equal(t, admin.Consumed, journey.Steps[0].State)
		})
	}
}

// openShards gives each of n shards the account with its number, and 100 cents.
func openShards(t *testing.T, kind string, n int) (recipes.Shards, []*teststore.Instance) {
	drivers := testenv.Drivers()
	cfg := router.Config{Service: testenv.Name(t, "bank"), Transport: router.TransportConfig{Kind: kind, URL: testenv.BrokerURL(t, kind)}}
	cfg.Database.Driver = drivers[len(drivers)-1] // PostgreSQL, if there is one
	if kind == "sql" {
		bus := testenv.NewDatabase(t, cfg.Database.Driver)
		cfg.Transport.Driver, cfg.Transport.DSN = bus.Driver, bus.DSN
	}
	dbs, pools := make([]*teststore.Instance, n), make([]*sql.DB, n)
	for i := range n {
		dbs[i] = teststore.Open(t, testenv.NewDatabase(t, cfg.Database.Driver), 0)
		pools[i] = dbs[i].Pool
		dbs[i].Do("CREATE TABLE accounts (id BIGINT PRIMARY KEY, cents BIGINT CHECK (cents >= 0))")
		dbs[i].Do("CREATE TABLE transfers (id TEXT PRIMARY KEY, cents BIGINT CHECK (cents > 0))")
		dbs[i].Do(fmt.Sprintf("INSERT INTO accounts VALUES (%d, 100)", i))
		if service := fmt.Sprint(cfg.Service, "-", i); kind == "amqp" {
			t.Cleanup(func() { testenv.WipeAMQP(t, service, service+".credit", "credit") })
		}
	}
	shards, err := recipes.OpenShards(t.Context(), cfg, pools, router.WithTransports(kafka.Transport, rocketmq.Transport, nats.Transport, redis.Transport))
	require.NoError(t, err)
	return shards, dbs
}
