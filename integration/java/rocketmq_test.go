//go:build brokers

package java_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

func onRocketMQ(t *testing.T, spring *neighbour, opts ...router.HandlerOption) *service {
	return startService(t, router.Config{
		Transport: router.TransportConfig{Kind: "rocketmq", URL: testenv.RocketMQURL(t)},
		Topics:    map[string]router.TopicConfig{Placed.Name(): {Name: spring.placed}, Paid.Name(): {Name: spring.paid, Existing: true}},
	}, opts...)
}

func orderIDs(reports []report) (ids []string) {
	for _, r := range reports {
		ids = append(ids, r.Order.ID)
	}
	return ids
}

func rocketMQFromSpring(t *testing.T, spring *neighbour) {
	byOrderID := router.PreferID(func(msg *message.Message) (string, error) {
		order, err := Placed.Decode(msg)
		return order.ID, err
	})
	preferring, plain := onRocketMQ(t, spring, byOrderID), onRocketMQ(t, spring)
	for _, id := range []string{"1", "2", "1", "3"} {
		spring.do(t, "rocketmq send", newOrder(id))
	}
	assert.Equal(t, []report{sent("1", "WEB"), sent("2", "WEB"), sent("3", "WEB")}, preferring.ledgerUpTo("3"))
	assert.Equal(t, []string{"1", "2", "1", "3"}, orderIDs(plain.ledgerUpTo("3")), "each send has a message id of its own")

	large := newOrder("large")
	large.Account = strings.Repeat("x", 8<<10) // the Java client compresses a body over 4 KiB
	spring.do(t, "rocketmq send plain", large)
	assert.Equal(t, report{ID: "large", Order: large}, preferring.ledgerUpTo("large")[3])
}

// An order's id tells RocketTransactions.java what to answer.
func rocketMQHalfMessages(t *testing.T, spring *neighbour) {
	s := onRocketMQ(t, spring)
	for _, id := range []string{"ROLLBACK", "COMMIT", "UNKNOWN-ROLLBACK"} {
		spring.do(t, "rocketmq send in transaction", newOrder(id))
	}
	testenv.Eventually(t, "the broker to ask about the open half message", func() bool {
		return slices.ContainsFunc(spring.from("rocketmq check"), func(r report) bool { return r.ID == "UNKNOWN-ROLLBACK" })
	})
	// This one is decided by a later check, so a message that was wrongly let through has had time to arrive.
	spring.do(t, "rocketmq send in transaction", newOrder("UNKNOWN-COMMIT"))
	s.ledgerUpTo("COMMIT")
	assert.ElementsMatch(t, []string{"COMMIT", "UNKNOWN-COMMIT"}, orderIDs(s.ledgerUpTo("UNKNOWN-COMMIT")))
}

// Spring's groups are the topic's only ones, so Millrace must count them as subscribers.
func rocketMQToSpring(t *testing.T, spring *neighbour) {
	s := onRocketMQ(t, spring)
	s.publish(newOrder("1"), outbox.Tag("WALLET"))
	s.publish(newOrder("2"))
	s.publish(newOrder("3"), outbox.Tag("CARD"))

	assert.Equal(t, []report{sent("1", "WALLET"), sent("2", ""), sent("3", "CARD")}, spring.await(t, "rocketmq shipping", 3))
	assert.Equal(t, []report{{Order: newOrder("3")}}, spring.await(t, "rocketmq cards", 1), "the broker selects by Millrace's tag")
}
