//go:build brokers

package java_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

func onAMQP(t *testing.T, spring *neighbour) *service {
	return startService(t, router.Config{
		Transport: router.TransportConfig{Kind: "amqp", URL: testenv.AMQPURL(t)},
		Topics:    map[string]router.TopicConfig{Placed.Name(): {Exchange: spring.placed}, Paid.Name(): {Exchange: spring.paid}},
	})
}

func amqpFromSpring(t *testing.T, spring *neighbour) {
	s := onAMQP(t, spring)
	for _, id := range []string{"1", "2", "1", "3"} {
		spring.do(t, "amqp send", newOrder(id))
	}
	want := []report{sent("1", "WEB"), sent("2", "WEB"), sent("3", "WEB")}
	for i := range want {
		want[i].From = "shop.Order"
	}
	assert.Equal(t, want, s.ledgerUpTo("3"), "each order once, in the order of its key, with __TypeId__ as metadata")

	spring.do(t, "amqp send plain", newOrder("4"))
	assert.Contains(t, s.poisoned("").Error, "has no id", "Spring sets no message id by default")

	spring.do(t, "amqp send with default mapper", newOrder("5"))
	assert.Contains(t, s.poisoned("5").Error, "decode the payload", "the converter's own mapper writes a time as a number")
}

func amqpToSpring(t *testing.T, spring *neighbour) {
	s := onAMQP(t, spring)
	s.publish(newOrder("1"), outbox.Tag("CARD"))
	s.publish(newOrder("2"), outbox.Metadata("__TypeId__", "shop.Order"))

	assert.Equal(t, []report{sent("1", "CARD"), sent("2", "")}, spring.await(t, "amqp shipping", 2), "a listener method needs no __TypeId__")
	assert.Equal(t, []report{{ID: "2", Order: newOrder("2")}}, spring.await(t, "amqp typed", 1))
	assert.Equal(t, []report{{ID: "1"}}, spring.await(t, "amqp untyped", 1), "a @RabbitHandler does need it")
}

func amqpPacked(t *testing.T, spring *neighbour) {
	s := onAMQP(t, spring)
	for _, compression := range []string{"gzip", "zip", "deflate"} {
		spring.do(t, "amqp send compressed", newOrder(compression))
	}
	for _, got := range s.ledgerOf(3) {
		assert.Equal(t, newOrder(got.ID), got.Order)
	}
	for range 2 {
		spring.do(t, "amqp send batch", newOrder("1"), newOrder("2"), newOrder("3"))
	}
	spring.do(t, "amqp send", newOrder("last"))
	assert.Equal(t, []string{"1", "2", "3", "last"}, orderIDs(s.ledgerUpTo("last")[3:]), "each order of the batch once")
}
