package amqp

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/wire"
)

func TestHeadersBecomeText(t *testing.T) {
	t.Parallel()
	for want, value := range map[string]any{
		"":                     nil,
		"true":                 true,
		"-7":                   int8(-7),
		"1.5":                  float32(1.5),
		"\xff":                 []byte{0xff},
		"-1.10":                amqp091.Decimal{Scale: 2, Value: -110},
		"1970-01-01T00:01:00Z": time.Unix(60, 0),
		`["NaN","+Inf",0.05]`:  []any{math.NaN(), float32(math.Inf(1)), amqp091.Decimal{Scale: 2, Value: 5}},
		`{"a":{"b":["x"]}}`:    amqp091.Table{"a": amqp091.Table{"b": []any{[]byte("x")}}},
	} {
		assert.Equal(t, want, text(value))
	}
}

// Whatever Millrace sends comes back the same.
func FuzzMetadata(f *testing.F) {
	f.Add("ORDER:1", "tenant", "user", "acme")
	f.Add("", "CC", "BCC", "")
	f.Add("\xff", "CC", escapePrefix+"CC", "\x00")
	f.Add("a", idHeader, escapePrefix+escapePrefix+idHeader, "b")
	f.Add("a", escapePrefix, "x-death", "b")
	f.Add("a", batchFormatHeader, "ce_id", batchFormat)
	f.Add(strings.Repeat("i", 256), "content_type", "millrace_published_at", strings.Repeat("v", 256))
	f.Fuzz(func(t *testing.T, id, key, otherKey, value string) {
		sent := message.NewMessage(id, nil)
		sent.Metadata[key] = value
		sent.Metadata[otherKey] = value + "2"
		p, err := marshal(sent, Topic{})
		require.NoError(t, err)
		require.LessOrEqual(t, max(len(p.MessageId), len(p.ContentType), len(p.CorrelationId)), maxShortString)
		require.NotContains(t, p.Headers, "CC")
		require.NotContains(t, p.Headers, "BCC")

		got := unmarshal(&amqp091.Delivery{
			Headers: p.Headers, MessageId: p.MessageId, ContentType: p.ContentType, CorrelationId: p.CorrelationId, Timestamp: p.Timestamp,
		}, 1)[0]
		// These describe one delivery, so they do not travel as they are.
		for _, metadata := range []message.Metadata{sent.Metadata, got.Metadata} {
			maps.DeleteFunc(metadata, func(key, _ string) bool {
				return isBrokerOwned(key) || key == envelope.RoutingKey || key == wire.OriginHeader || key == envelope.StandInID ||
					strings.HasPrefix(key, envelope.AMQPPrefix) || strings.HasPrefix(key, earlierPrefix)
			})
		}
		require.Equal(t, id, got.UUID)
		require.Equal(t, sent.Metadata, got.Metadata)
	})
}

// A foreign table, whatever it holds, becomes JSON.
func FuzzForeignHeader(f *testing.F) {
	f.Add("key", []byte("\xff"), math.NaN(), int64(0), uint8(0))
	f.Add("\xff", []byte{}, math.Inf(-1), int64(math.MaxInt64), uint8(255))
	f.Add("", []byte(`"`), 1e300, int64(math.MinInt32), uint8(3))
	f.Fuzz(func(t *testing.T, key string, raw []byte, float float64, n int64, scale uint8) {
		values := []any{nil, key, raw, float, float32(float), n, time.Unix(n, 0), amqp091.Decimal{Scale: scale, Value: int32(n)}}
		got := unmarshal(&amqp091.Delivery{MessageId: key, Headers: amqp091.Table{"table": amqp091.Table{key: values}}}, 1)[0]
		require.Equal(t, key, got.UUID)
		require.True(t, json.Valid([]byte(got.Metadata["table"])), got.Metadata["table"])
	})
}

// A mended frame fits, can be read, and keeps its other properties.
func FuzzMend(f *testing.F) {
	const limit = 4096
	field := func(name string, kind byte, value []byte) []byte {
		return appendLong(append([]byte{byte(len(name))}, name+string(kind)...), value)
	}
	var deep []byte
	for range 40 {
		deep = field("in", 'F', deep)
	}
	id := field(idHeader, 'S', []byte("ORDER:1"))
	for _, seed := range [][]byte{
		nil, id, slices.Concat(deep, id), field("large", 'x', make([]byte, limit)), bytes.Repeat([]byte("\x00V"), 9000),
		[]byte("\x01a?"), []byte("\x01aS\xff\xff\xff\xff"), []byte("\x09a"), field("a", 'A', []byte("I\x00")),
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, fields []byte) {
		before, after := append(make([]byte, 12), "\xa0\x80\x04text"...), []byte("\x02id\xce")
		size := binary.BigEndian.AppendUint32([]byte{contentHeaderFrame, 0, 1}, uint32(len(before)+4+len(fields)+len(after)-frameTail))
		frame := slices.Concat(size, before, appendLong(nil, fields), after)

		mended := mend(slices.Clone(frame), limit)
		start, end, ok := findHeaders(mended)
		require.True(t, ok)
		require.LessOrEqual(t, len(mended), limit)
		require.EqualValues(t, len(mended)-frameHead-frameTail, binary.BigEndian.Uint32(mended[3:]))
		require.True(t, readable(mended[start+4:end], true, 0))
		require.Equal(t, before, mended[frameHead:start])
		require.Equal(t, after, mended[end:])
		if len(frame) <= limit && readable(fields, true, 0) {
			require.Equal(t, frame, mended)
		}
	})
}
