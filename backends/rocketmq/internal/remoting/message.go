package remoting

import (
	"encoding/binary"
)

// The names of the properties that RocketMQ's own clients and tools read.
const (
	IDProperty   = "UNIQ_KEY"
	TagProperty  = "TAGS"
	KeysProperty = "KEYS"
	// The Java client and the Go client each have their own name for a sharding key.
	JavaShardingKey = "__SHARDINGKEY"
	GoShardingKey   = "SHARDING_KEY"
)

const afterName, afterValue = "\x01", "\x02"

// A Message is what a producer sends. No property may hold the byte 1 or 2, and together they must stay under 32 KiB.
type Message struct {
	Body       []byte
	Properties map[string]string
}

func (m *Message) appendProperties(data []byte) []byte {
	for name, value := range m.Properties {
		data = append(append(append(append(data, name...), afterName...), value...), afterValue...)
	}
	return data
}

// AppendTo adds the message to a batch: its size, 12 bytes that say nothing here, and its body and its properties, each after its size.
func (m *Message) AppendTo(batch []byte) []byte {
	start := len(batch)
	batch = binary.BigEndian.AppendUint32(append(batch, make([]byte, 16)...), uint32(len(m.Body)))
	batch = append(append(batch, m.Body...), 0, 0)
	properties := len(batch)
	batch = m.appendProperties(batch)
	binary.BigEndian.PutUint16(batch[properties-2:], uint16(len(batch)-properties))
	binary.BigEndian.PutUint32(batch[start:], uint32(len(batch)-start))
	return batch
}
