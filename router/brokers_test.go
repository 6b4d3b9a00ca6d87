//go:build integration && brokers

package router_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
)

// Promise: The transport is configuration.
func TestBrokersCanBeSwitched(t *testing.T) {
	t.Parallel()
	switchThrough(newShop(t, testenv.NewDatabase(t, "postgres"), "sql"), "amqp", "kafka", "rocketmq", "sql", "kafka")
}

func TestBrokersMayBeDownAtStartUp(t *testing.T) {
	t.Parallel()
	for _, kind := range testenv.Transports()[1:] {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s := newShop(t, testenv.NewDatabase(t, "postgres"), kind)
			url, link := testenv.LinkBroker(s, kind)
			s.Config.Transport.URL = url
			link.Cut()
			r := s.Router()
			s.Topic.Handle(r, "stock", recorder("stock"))
			s.Topic.Handle(r, "coupon", recorder("coupon"))
			s.Start(r)
			s.PublishAll(r, 3, nil)
			link.Heal()
			s.Expect("stock", upTo(3)...)
			s.Expect("coupon", upTo(3)...)
		})
	}
}

func TestBrokersCarryTheLargestPayload(t *testing.T) {
	everywhere(t, func(s *shop) {
		large, payload := router.NewTopic[[]byte](s.Topic.Name()), []byte(strings.Repeat("x", 4<<20))
		r := s.Router()
		s.Topic.Handle(r, "stock", recorder("stock"))
		s.Start(r)
		s.InOwnTx(func(tx outbox.Tx) error { return large.Publish(s.Context(), r, tx, payload) })
		s.Publish(r, 1)

		s.Expect("stock", 1)
		dead := s.AwaitPoison(r, poison.Open, 1)[0] // it is no JSON
		assert.Equal(s, "stock", dead.Handler)
		require.Len(s, dead.Message.Payload, len(payload))
	})
}
