//go:build brokers

package kafka

import (
	"bytes"
	"slices"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
)

// foreign is a record of another client. Its headers are keys and values in turn.
func foreign(value string, headers ...string) *kgo.Record {
	record := &kgo.Record{Value: []byte(value)}
	for pair := range slices.Chunk(headers, 2) {
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: pair[0], Value: []byte(pair[1])})
	}
	return record
}

// relay writes a record to the reader's topic, and returns how it arrives.
func (r *reader) relay(record *kgo.Record) *message.Message {
	r.Helper()
	require.NoError(r, r.raw.ProduceSync(r.Context(), &kgo.Record{Topic: r.sub.Topic, Key: record.Key, Value: record.Value, Headers: record.Headers}).FirstErr())
	msg := r.next()
	msg.Ack()
	return msg
}

func TestIDsThatAStandardDefinesAreUsed(t *testing.T) {
	f := newFixture(t)
	r := f.consume(f.declared())
	const structured = "application/cloudevents+json; charset=UTF-8"
	seen := map[string]string{}
	for name, event := range map[string]struct {
		record, again *kgo.Record
		standIn       bool
	}{
		"CloudEvent":             {foreign("a", "ce_id", "1", "ce_source", "/till"), foreign(`{"id":"1","source":"/till"}`, "content-type", structured), false},
		"another source":         {foreign("a", "ce_id", "1", "ce_source", "/web"), foreign("a", "ce_id", `"1"`, "ce_source", "/web", springTypesHeader, `{"ce_id":"java.lang.String"}`), false},
		"CAP":                    {foreign("a", "cap-msg-id", "1", "cap-msg-name", f.sub.Topic), nil, false},
		"Debezium":               {foreign("a", "id", "1"), nil, false},
		"the id of an account":   {foreign("b", "id", "1"), nil, false},
		"Spring's message":       {foreign("a", "id", "2", "timestamp", "1700000000000"), nil, true},
		"Watermill's id is kept": {foreign("a", idHeader, "w", "ce_id", "1", "ce_source", "/till"), foreign("a", idHeader, "w"), false},
	} {
		if event.again == nil {
			event.again = event.record
		}
		first := r.relay(event.record)
		assert.Equal(t, first.UUID, r.relay(event.again).UUID, name)
		assert.Equal(t, event.standIn, envelope.LacksOwnID(first), name)
		assert.Empty(t, seen[first.UUID], "%s has the id of another event", name)
		seen[first.UUID] = name
	}
	assert.True(t, envelope.LacksOwnID(r.relay(foreign("a", "cap-msg-id", "1", "cap-msg-name", "another.topic"))))
	assert.NoError(t, envelope.Check(r.relay(foreign("a", "ce_id", string(bytes.Repeat([]byte("i"), 300)))), 1))
}

func TestAnIDFromAnotherTopicCountsOnlyForAnUnchangedRecord(t *testing.T) {
	f := newFixture(t)
	r := f.consume(f.declared())
	sent := message.NewMessage("ORDER:1", []byte("order"))
	sent.Metadata = message.Metadata{envelope.Key: "account-7", "ce_id": "1"}
	relay := func(topic string, change func(*kgo.Record)) *message.Message {
		record := toRecord(topic, sent)
		change(record)
		return r.relay(record)
	}
	newValue := func(record *kgo.Record) { record.Value = []byte("fee") }

	assert.True(t, sent.Equals(relay("mirrored", func(*kgo.Record) {})))
	assert.Equal(t, sent.UUID, relay(f.sub.Topic, newValue).UUID, "on its own topic")
	assert.Equal(t, "FEE:1", relay("source", func(record *kgo.Record) { newValue(record); record.Headers[0].Value = []byte("FEE:1") }).UUID,
		"a producer that passes the headers on, with an id of its own")
	assert.Equal(t, sent.UUID, relay("source", func(record *kgo.Record) { newValue(record); record.Headers = slices.Delete(record.Headers, 1, 2) }).UUID,
		"the first release sent no origin")

	derived, twin := relay("source", newValue), relay("source", newValue)
	assert.NotEqual(t, derived.UUID, twin.UUID)
	assert.True(t, envelope.LacksOwnID(derived))
	assert.Equal(t, sent.UUID, derived.Metadata[envelope.UntrustedID])
	for _, key := range []string{"account-8", ""} {
		rekeyed := relay("source", func(record *kgo.Record) { record.Key = []byte(key) })
		assert.True(t, envelope.LacksOwnID(rekeyed))
		assert.Equal(t, key, rekeyed.Metadata[envelope.Key])
	}
}

func TestATombstoneIsANullValue(t *testing.T) {
	f := newFixture(t)
	b := f.declared()
	r := f.consume(b)
	assert.False(t, envelope.IsTombstone(r.relay(foreign("", envelope.Tombstone, "1"))), "the header is a copy")
	tombstone := r.relay(&kgo.Record{Key: []byte("account-7")})
	require.True(t, envelope.IsTombstone(tombstone))

	require.NoError(t, b.Publish(f.sub.Topic, tombstone.Copy()))
	require.NoError(t, b.read(t.Context(), f.sub.Topic, map[int32]extent{0: {From: 2, To: 3}}, bulk, func(records []*kgo.Record) error {
		assert.Nil(t, records[0].Value)
		assert.Equal(t, "account-7", string(records[0].Key))
		return nil
	}))
}

func TestABatchThatUnpacksWithoutEndStopsNoPartition(t *testing.T) {
	f := newFixture(t)
	b := f.declared(func(s *backends.Settings) { s.MaxPayload = 1 << 10 })
	f.produce("before")
	f.produceBatch(kgo.ZstdCompression(), slices.Repeat([][]byte{make([]byte, 128<<10)}, 600)...)
	f.produce("after")

	var read message.Messages
	require.NoError(t, b.read(t.Context(), f.sub.Topic, map[int32]extent{0: {To: 602}}, bulk, func(records []*kgo.Record) error {
		for _, record := range records {
			read = append(read, toMessage(record))
		}
		return nil
	}))
	r := f.consume(b)
	for _, got := range []message.Messages{read, {r.next(), r.next(), r.next()}} {
		require.Len(t, got, 3)
		assert.Equal(t, []string{"before", "after"}, []string{got[0].UUID, got[2].UUID})
		assert.ErrorContains(t, envelope.Check(got[1], 1<<10), "offsets 1 to 600 of partition 0")
		for _, msg := range got {
			msg.Ack()
		}
	}
	f.awaitBacklog(b, 0)
}
