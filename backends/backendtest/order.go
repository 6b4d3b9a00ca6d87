package backendtest

import (
	"slices"
	"strconv"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
)

// sequences holds message ids by key.
type sequences map[string][]string

// note adds a message unless it has arrived before, and reports whether it is new.
func (s sequences) note(msg *message.Message) bool {
	key := msg.Metadata[envelope.Key]
	if slices.Contains(s[key], msg.UUID) {
		return false
	}
	s[key] = append(s[key], msg.UUID)
	return true
}

// sendKeyed sends rounds of one message for each key, as the forwarder would.
func (f *fixture) sendKeyed(keys, rounds int) sequences {
	f.Helper()
	sent := sequences{}
	for round := range rounds {
		messages := numbered(strconv.Itoa(round)+"-", keys)
		for key, msg := range messages {
			msg.Metadata[envelope.Key] = strconv.Itoa(key)
			sent.note(msg)
		}
		f.send(messages...)
	}
	return sent
}

// Two consumers share an ordered subscription. Now and then one is replaced while it holds a message.
func orderAcrossConsumers(f *fixture) {
	const keys, rounds = 5, 20
	sub := f.subscription("handler")
	sub.Ordered, sub.Prefetch = true, 16
	instances := []backends.Backend{f.backend, f.another()}
	consumers := []*consumer{f.consume(instances[0], sub), f.consume(instances[1], sub)}
	sent := f.sendKeyed(keys, rounds)

	got := sequences{}
	for deliveries, arrived := 1, 0; arrived < keys*rounds; deliveries++ {
		msg, from := either(consumers[0], consumers[1])
		require.NotNil(f, msg, "only %d messages arrived", arrived)
		if deliveries%30 == 0 {
			consumers[from].stop()
			consumers[from] = f.consume(instances[from], sub)
			continue
		}
		if got.note(msg) {
			arrived++
		}
		msg.Ack()
	}
	assert.Equal(f, sent, got)
}
