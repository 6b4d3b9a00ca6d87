//go:build brokers

package java_test

import (
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/router"
)

func onKafka(t *testing.T, spring *neighbour) *service {
	return startService(t, router.Config{
		Transport: router.TransportConfig{Kind: "kafka", URL: testenv.KafkaURL(t), Partitions: 1},
		Topics:    map[string]router.TopicConfig{Placed.Name(): {Name: spring.placed}, Paid.Name(): {Name: spring.paid}},
	})
}

func kafkaFromSpring(t *testing.T, spring *neighbour) {
	s, event := onKafka(t, spring), newOrder(uuid.NewString())
	spring.do(t, "kafka send cloud event", event)
	spring.do(t, "kafka send cloud event", event)
	spring.do(t, "kafka send tombstone", event)
	for _, compression := range []string{"gzip", "snappy", "lz4", "zstd"} {
		spring.do(t, "kafka send compressed", newOrder(compression))
	}
	ledger := s.ledgerUpTo("zstd")
	assert.Equal(t, []string{event.ID, "deleted", "gzip", "snappy", "lz4", "zstd"}, orderIDs(ledger))
	assert.Regexp(t, "^"+event.ID+"@", ledger[0].ID, "the id has lost Spring's quotes")
}

func kafkaStreams(t *testing.T, spring *neighbour) {
	s := onKafka(t, spring)
	s.publish(newOrder("1"))
	spring.do(t, "kafka start stream", newOrder("fee"))
	ledger := s.ledgerOf(3)
	assert.Equal(t, []string{"fee", "fee", "1"}, orderIDs(ledger), "all three have the id header of order 1")
	for _, got := range ledger {
		assert.Equal(t, "fees", got.Key, "the header millrace_key is a copy too")
	}
}
