package kafka

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
)

func TestMetadataCannotReplaceTheID(t *testing.T) {
	msg := message.NewMessage("id", nil)
	msg.Metadata = message.Metadata{idHeader: "a", escapedHeader + idHeader: "b", escapedHeader + "other": "c"}
	record := toRecord("paid", msg)
	assert.NotNil(t, record.Value, "an empty payload is no tombstone")
	assert.True(t, msg.Equals(toMessage(record)))
}

func TestAForeignRecordGetsAnIDAndKeepsItsKey(t *testing.T) {
	record := &kgo.Record{Topic: "paid", Partition: 3, Offset: 17, Timestamp: time.UnixMilli(1700000000123), Key: []byte("account-7")}
	msg := toMessage(record)
	assert.Equal(t, "paid/3/17@1700000000123", msg.UUID)
	assert.True(t, envelope.LacksOwnID(msg))
	assert.Equal(t, "account-7", msg.Metadata[envelope.Key])
	assert.True(t, record.Timestamp.Equal(envelope.Published(msg)))
	assert.False(t, envelope.LacksOwnID(toMessage(toRecord("next", msg))), "a message that is passed on has an id")

	record.Topic, record.Key = string(bytes.Repeat([]byte("t"), 249)), bytes.Repeat([]byte("k"), 1000)
	assert.NoError(t, envelope.Check(toMessage(record), 1))
}

func TestRisks(t *testing.T) {
	of := func(replicas int, c topicConfig) string {
		return strings.Join(risks(backends.Resource{}, kadm.TopicDetail{Partitions: kadm.PartitionDetails{0: {Replicas: make([]int32, replicas)}}}, c), " ")
	}
	assert.Empty(t, of(3, topicConfig{"min.insync.replicas": "2"}))
	assert.Empty(t, of(1, topicConfig{"min.insync.replicas": "1", "flush.messages": "1"}))
	assert.Contains(t, of(1, nil), "one replica")
	assert.Contains(t, of(3, topicConfig{"min.insync.replicas": "1"}), "min.insync.replicas")
	assert.Contains(t, of(3, topicConfig{"min.insync.replicas": "2", "unclean.leader.election.enable": "true"}), "unclean")
}
