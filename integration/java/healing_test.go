//go:build brokers

package java_test

import (
	"context"
	"database/sql"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends/kafka"
	"github.com/millrace-go/millrace/backends/rocketmq"
	"github.com/millrace-go/millrace/internal/heal"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/testshop"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

// Spring listens to a topic on which two services with their own databases check each other.
func healingAddsOnlyAHeader(t *testing.T, spring *neighbour, kind string) {
	watched := router.NewTopic[int](spring.watched)
	open := func(healing router.HealingConfig) (*testshop.Shop, *router.Router) {
		s := testshop.New(t, testenv.NewDatabase(t, "sqlite"), kind, router.WithTransports(kafka.Transport, rocketmq.Transport))
		if s.Config.Healing = healing; kind == "kafka" {
			s.Config.Transport.Partitions = 1
		}
		return s, s.Router()
	}
	startPublisher := func(healing router.HealingConfig) (publish func(n int)) {
		s, r := open(healing)
		s.Start(r)
		return func(n int) {
			s.InTx(func(tx *sql.Tx) error { return watched.Publish(t.Context(), r, tx, n, outbox.Key("account")) })
		}
	}
	subscriber, r := open(router.HealingConfig{})
	watched.Handle(r, "ledger", func(context.Context, *sql.Tx, int) error { return nil }, router.Ordered())
	subscriber.Start(r)
	if kind == "kafka" {
		spring.do(t, "kafka watch", Order{})
	}

	startPublisher(router.HealingConfig{Off: true})(0)
	plain := spring.await(t, kind+" watch", 1)[0]
	publish := startPublisher(router.HealingConfig{})
	for n := 1; n <= 3; n++ {
		publish(n)
	}

	// A subscriber that missed something would ask for copies within 5 s of the publisher's first answer.
	var answered time.Time
	testenv.Eventually(t, "the services to compare their numbers", func() bool {
		ledgers, err := heal.Statuses(t.Context(), instance.Of(r.Store()).Pool(), subscriber.Config.Service)
		require.NoError(t, err)
		ledger := ledgers[tables.HandlerQueue(subscriber.Config.Service, "ledger")]
		if answered.IsZero() && len(ledger.Publishers) > 0 && ledger.Publishers[len(ledger.Publishers)-1].Service != "" {
			answered = time.Now()
		}
		return !answered.IsZero() && ledger.AskedAt.Sub(answered) > 8*time.Second
	})
	publish(4)

	testenv.Eventually(t, "the last message", func() bool {
		seen := spring.from(kind + " watch")
		return seen[len(seen)-1].ID == "4"
	})
	seen := spring.from(kind + " watch")
	require.Len(t, seen, 5, "no copy, and none of the services' talk")
	for n, msg := range seen[1:] {
		assert.Equal(t, strconv.Itoa(n+1), msg.ID)
		assert.ElementsMatch(t, append(strings.Fields(plain.Key), "millrace_number"), strings.Fields(msg.Key))
	}
}
