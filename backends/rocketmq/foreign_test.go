//go:build brokers

package rocketmq

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"io"
	"strconv"
	"strings"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/rocketmq/internal/remoting"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/testenv"
)

// sendForeign sends as another client does. Properties are written as "name=value name=value".
func (f *fixture) sendForeign(flags int, properties string, body []byte, more ...string) {
	f.Helper()
	const sendMessage = 10
	q := f.firstQueue()
	fields := remoting.Fields{
		"producerGroup": "java", "topic": q.Topic, "queueId": "0", "defaultTopic": "TBW102", "defaultTopicQueueNums": "4", "flag": "0", "sysFlag": strconv.Itoa(flags),
		"bornTimestamp": "1700000000000", "properties": strings.NewReplacer("=", "\x01", " ", "\x02").Replace(properties),
	}
	for _, name := range more {
		fields[name] = "true"
	}
	_, err := f.backend.client.Call(f.ctx, q.Addr, sendMessage, fields, body)
	require.NoError(f, err)
}

func TestAForeignMessageKeepsItsStandInWhenItComesAgain(t *testing.T) {
	f := newFixture(t)
	f.declare()
	for range 2 {
		f.sendForeign(0, "UNIQ_KEY=C0A8 TAGS=paid KEYS=account-7 WAIT=true own=value", []byte("x"))
	}
	b := f.open()
	messages := f.consume(b)
	first := message.Messages{testenv.Receive(t, messages), testenv.Receive(t, messages)}
	assert.NotEqual(t, first[0].UUID, first[1].UUID)
	assert.Equal(t, message.Metadata{
		envelope.Tag: "paid", envelope.Key: "account-7", "own": "value", envelope.PublishedAt: "2023-11-14T22:13:20Z",
		envelope.StandInID: first[0].UUID, envelope.UntrustedID: "C0A8",
	}, first[0].Metadata)
	require.NoError(t, b.Close())
	assert.Equal(t, first.IDs(), f.take(f.consume(f.backend), 2).IDs())
}

func TestWhichIDsAreTrusted(t *testing.T) {
	f := newFixture(t)
	f.declare()
	messages := f.consume(f.backend)
	for _, properties := range []string{"UNIQ_KEY=ORDER:1 MILLRACE=-", "CE_id=1 CE_source=/till", "cap-msg-id=1", "id=1"} { // the first is the first release's
		f.sendForeign(0, properties, []byte("x"))
		f.sendForeign(0, properties, []byte("x"))
		got := f.take(messages, 2)
		assert.Equal(t, got[0].UUID, got[1].UUID, properties)
		assert.False(t, envelope.LacksOwnID(got[0]), properties)
	}

	forward := func(change func(*remoting.Message)) *message.Message {
		encoded, _, err := encode("another_topic", message.NewMessage("ORDER:1", nil))
		require.NoError(t, err)
		change(encoded)
		require.NoError(t, f.backend.client.Send(f.ctx, f.firstQueue(), []*remoting.Message{encoded}))
		return f.take(messages, 1)[0]
	}
	assert.Equal(t, "ORDER:1", forward(func(*remoting.Message) {}).UUID, "a mirror changes nothing")
	assert.True(t, envelope.LacksOwnID(forward(func(m *remoting.Message) { m.Properties["UNIQ_KEY"] = "C0A8" })))
	derived := forward(func(m *remoting.Message) { m.Body = []byte("fee") })
	assert.True(t, envelope.LacksOwnID(derived))
	assert.Equal(t, "fee", string(derived.Payload))
}

func TestTheShardingKeyIsTheKey(t *testing.T) {
	f := newFixture(t)
	f.declare()
	f.sendForeign(0, "__SHARDINGKEY=account-7 KEYS=step-1", []byte("x"))
	f.sendForeign(0, "SHARDING_KEY=account-7 KEYS=step-1", []byte("x"))
	f.sendForeign(0, "SHARDING_KEY="+strings.Repeat("k", 1000), []byte("x"))
	got := f.take(f.consume(f.backend), 3)
	for _, msg := range got[:2] {
		assert.Subset(t, msg.Metadata, message.Metadata{envelope.Key: "account-7", searchKeys: "step-1"})
	}
	assert.NotEmpty(t, got[2].Metadata[envelope.Key])
	assert.NoError(t, envelope.Check(got[2], 1))
}

func TestCompressedBodiesAreUnpackedWithinTheLimit(t *testing.T) {
	const limit, compressed = 10_000, 1
	f := newFixture(t)
	f.settings.MaxPayload = limit
	f.declare()
	messages := f.consume(f.open())
	arrives := func(kind int, body []byte) *message.Message {
		f.sendForeign(kind<<8|compressed, "UNIQ_KEY=C0A8", body)
		return f.take(messages, 1)[0]
	}
	for kind, packer := range []func(io.Writer) io.WriteCloser{
		func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) },
		func(w io.Writer) io.WriteCloser { return lz4.NewWriter(w) },
		func(w io.Writer) io.WriteCloser { packer, _ := zstd.NewWriter(w); return packer },
		func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) },
	} {
		pack := func(size int) []byte {
			var packed bytes.Buffer
			w := packer(&packed)
			_, err := w.Write(make([]byte, size))
			require.NoError(t, err)
			require.NoError(t, w.Close())
			return packed.Bytes()
		}
		fitting := arrives(kind, pack(limit))
		assert.NoError(t, envelope.Check(fitting, limit))
		assert.Len(t, fitting.Payload, limit)
		for cause, body := range map[string][]byte{"raise limits.payload": pack(limit + 1), "cannot be unpacked": pack(limit)[:14]} {
			got := arrives(kind, body)
			assert.ErrorContains(t, envelope.Check(got, limit), cause, "type %d", kind)
			assert.Regexp(t, `at offset \d+ of queue 0 of `, envelope.Check(got, limit).Error())
			assert.Equal(t, body, []byte(got.Payload))
		}
	}
	assert.ErrorContains(t, envelope.Check(arrives(5, []byte("x")), limit), "compression type 5")
}

func TestABatchThatTheBrokerStoresWholeIsSplit(t *testing.T) {
	f := newFixture(t)
	topic, group := f.names()
	brokers, err := f.backend.routes.brokers(f.ctx)
	require.NoError(t, err)
	const createTopic = 17
	_, err = f.backend.client.Call(f.ctx, brokers[0].Addr, createTopic, remoting.Fields{
		"topic": topic, "defaultTopic": "TBW102", "topicFilterType": "SINGLE_TAG", "topicSysFlag": "0", "order": "false",
		"readQueueNums": "1", "writeQueueNums": "1", "perm": "6", "attributes": "+queue.type=BatchCQ",
	}, nil)
	require.NoError(t, err)
	f.declare()
	var batch []byte
	for _, body := range []string{"a", "b", "c"} {
		batch = (&remoting.Message{Body: []byte(body), Properties: map[string]string{"KEYS": body}}).AppendTo(batch)
	}
	f.sendForeign(0, "UNIQ_KEY=C0A8 WAIT=true", batch, "batch")
	f.send(sized("after", 1))
	require.NoError(t, f.backend.client.Commit(f.ctx, f.firstQueue(), group, 1))

	messages := f.consume(f.backend)
	got := f.take(messages, 3)
	for i, want := range []string{"b", "c"} {
		assert.Equal(t, []string{want, want}, []string{string(got[i].Payload), got[i].Metadata[envelope.Key]})
	}
	assert.NotEqual(t, got[0].UUID, got[1].UUID)
	assert.Equal(t, "after", got[2].UUID)
	f.awaitBacklog(0)
	pause()
	f.send(sized("later", 1))
	assert.Equal(t, []string{"later"}, f.take(messages, 1).IDs())
	assert.NotContains(t, f.logged(), "level=ERROR")
}

func TestTakingOverAGroupSkipsNothing(t *testing.T) {
	f := newFixture(t)
	f.declare()
	_, group := f.names()
	takeOver := func(name string) error {
		f.settings.Groups = map[string]backends.Resource{f.sub.Handler: {Name: name, Existing: true}}
		return f.open().Declare(f.ctx, f.sub)
	}
	misspelt := takeOver(group + "x")
	require.ErrorIs(t, misspelt, backends.ErrRefused)
	assert.ErrorContains(t, misspelt, "check its name")

	route, err := f.backend.routes.create(f.ctx, retryPrefix+group, 1)
	require.NoError(t, err)
	require.NoError(t, takeOver(group))
	retries := route.readQueues(retryPrefix + group)[0]
	require.NoError(t, f.backend.client.Send(f.ctx, retries, []*remoting.Message{{Body: []byte("failed once")}}))
	testenv.Eventually(t, "the refusal", func() bool { err = takeOver(group); return err != nil })
	require.ErrorIs(t, err, backends.ErrRefused)
	assert.ErrorContains(t, err, "1 messages to retry")

	require.NoError(t, f.backend.client.Join(f.ctx, retries.Addr, group, "java", retries.Topic))
	assert.NoError(t, takeOver(group), "the old consumer still reads them")
	require.NoError(t, f.backend.client.Leave(f.ctx, retries.Addr, group, "java"))
	require.NoError(t, f.backend.client.Commit(f.ctx, retries, group, 1))
	assert.NoError(t, takeOver(group))
}

func TestAURLThatLeadsToNoNameServerIsRefused(t *testing.T) {
	f := newFixture(t)
	f.declare()
	f.settings.URLs = []string{"rocketmq://" + f.firstQueue().Addr}
	err := f.open().Declare(f.ctx, f.sub)
	require.ErrorIs(t, err, backends.ErrRefused)
	assert.ErrorContains(t, err, "must lead to a name server")
}
