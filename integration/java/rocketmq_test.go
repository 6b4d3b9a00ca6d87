//go:build brokers

package java_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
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
	byOrderID := router.DeriveID(func(msg *message.Message) (string, error) {
		order, err := Placed.Decode(msg)
		return order.ID, err
	})
	deriving, plain := onRocketMQ(t, spring, byOrderID), onRocketMQ(t, spring)
	for _, id := range []string{"1", "2", "1", "3"} {
		spring.do(t, "rocketmq send", newOrder(id))
	}
	assert.Equal(t, []report{sent("1", "WEB"), sent("2", "WEB"), sent("3", "WEB")}, deriving.ledgerUpTo("3"))
	assert.Equal(t, []string{"1", "2", "1", "3"}, orderIDs(plain.ledgerUpTo("3")), "each send has a message id of its own")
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

	// The broker stores this one twice. The handler that prefers an id of the test's own sees both.
	var copies atomic.Int64
	everyCopy := onRocketMQ(t, spring, router.PreferID(func(*message.Message) (string, error) { return fmt.Sprint(copies.Add(1)), nil }))
	spring.do(t, "rocketmq client transaction", newOrder("COMMIT-COMMIT"))
	everyCopy.awaitLedger("two copies", func(ledger []report) bool {
		return len(slices.DeleteFunc(orderIDs(ledger), func(id string) bool { return id != "COMMIT-COMMIT" })) >= 2
	})
	for i := range 4 { // one for each queue
		spring.do(t, "rocketmq send plain", newOrder(fmt.Sprint("after ", i)))
	}
	handled := orderIDs(s.ledgerOf(7))
	assert.Len(t, slices.Compact(slices.Sorted(slices.Values(handled))), len(handled), "%q", handled)
}

// Spring's groups are the topic's only ones, so Millrace must count them as subscribers.
func rocketMQToSpring(t *testing.T, spring *neighbour) {
	s := onRocketMQ(t, spring)
	s.publish(newOrder("1"), outbox.Tag("WALLET"))
	s.publish(newOrder("2"))
	s.publish(newOrder("3"), outbox.Tag("CARD"))

	assert.Equal(t, []report{sent("1", "WALLET"), sent("2", ""), sent("3", "CARD")}, spring.await(t, "rocketmq shipping", 3))
	assert.Equal(t, report{ID: "1", Key: newOrder("1").Account}, spring.await(t, "rocketmq relay", 1)[0], "the key is the sharding key")
	assert.Equal(t, []report{{Order: newOrder("3")}}, spring.await(t, "rocketmq cards", 1), "the broker selects by Millrace's tag")

	s.publish(newOrder("4"), outbox.Tag("SPLIT"))
	forwarded := s.ledgerUpTo("second")
	assert.Equal(t, []string{"first", "second"}, orderIDs(forwarded), "both have the UNIQ_KEY of order 4")
	assert.Equal(t, "forwarded", forwarded[0].Key)
}

func rocketMQSharedIDs(t *testing.T, spring *neighbour) {
	s := onRocketMQ(t, spring)
	var want []string
	for _, command := range []string{"rocketmq client batch", "rocketmq client one object", "rocketmq send batch"} {
		ids := []string{command + " a", command + " b", command + " b"} // two payments may be the same in every byte
		spring.do(t, command, newOrder(ids[0]), newOrder(ids[1]), newOrder(ids[2]))
		want = append(want, ids...)
	}
	assert.ElementsMatch(t, want, orderIDs(s.ledgerOf(len(want))))
}

func rocketMQShardingKey(t *testing.T, spring *neighbour) {
	var failed atomic.Bool
	s := onRocketMQ(t, spring, router.Use(func(next message.HandlerFunc) message.HandlerFunc {
		return func(msg *message.Message) ([]*message.Message, error) {
			if !failed.Swap(true) {
				return nil, errors.New("the first step fails once")
			}
			return next(msg)
		}
	}))
	steps := []string{"1", "2", "3", "4"}
	for _, id := range steps {
		spring.do(t, "rocketmq client sharding key", newOrder(id))
	}
	ledger := s.ledgerOf(len(steps))
	assert.Equal(t, steps, orderIDs(ledger))
	assert.Equal(t, ledger[0].Order.Account, ledger[0].Key)
}

func rocketMQCompressed(t *testing.T, spring *neighbour) {
	s := onRocketMQ(t, spring)
	for i, compression := range []string{"ZLIB", "LZ4", "ZSTD"} {
		large := newOrder(compression)
		large.Account = strings.Repeat("x", 8<<10) // the Java client compresses a body over 4 KiB
		spring.do(t, "rocketmq client compressed", large)
		assert.Equal(t, large, s.ledgerUpTo(compression)[i].Order)
	}
}
