//go:build brokers

package rocketmq

import (
	"context"
	"crypto/tls"
	"strings"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/rocketmq/internal/remoting"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/testenv"
)

func TestAwkwardMetadataIsExact(t *testing.T) {
	f := newFixture(t)
	f.declare()
	sent := message.Messages{message.NewMessage("", nil), message.NewMessage("a\x01b\x02\xff", []byte(" ")), message.NewMessage("plain", nil)}
	sent[0].Metadata = message.Metadata{"": "no name", "empty": "", "a\x01": "b\x02", "binary": "\xff\x00", envelope.Tag: "", envelope.Key: "\x01"}
	sent[1].Metadata = message.Metadata{
		"DELAY": "18", "TRAN_MSG": "true", "TIMER_DELAY_SEC": "999", "WAIT": "false", "UNIQ_KEY": "other", "KEYS": "k", "TAGS": "t",
		"CLUSTER": "c", "MILLRACE": "id=forged", "__SHARDINGKEY": "s", envelope.Tag: "a || b", envelope.Key: " two words ",
	}
	f.send(sent...) // a batch and a single message are encoded differently
	for _, msg := range sent {
		f.send(msg)
	}
	for i, got := range f.take(f.consume(f.backend), 2*len(sent)) {
		want := sent[i%len(sent)]
		assert.Equal(t, want.UUID, got.UUID)
		assert.Equal(t, want.Metadata, got.Metadata)
		assert.Equal(t, string(want.Payload), string(got.Payload))
	}
}

func TestRocketMQsToolsFindAMessageByItsKey(t *testing.T) {
	f := newFixture(t)
	f.declare()
	sent := numbered("m", 2)
	sent[1].Metadata = message.Metadata{envelope.Key: "account-7", envelope.Tag: "paid"}
	f.send(sent...)

	const queryMessage = 12
	var found *remoting.Frame
	testenv.Eventually(t, "the broker's index", func() bool {
		var err error
		found, err = f.backend.client.Call(f.ctx, f.firstQueue().Addr, queryMessage, remoting.Fields{
			"topic": f.firstQueue().Topic, "key": "account-7", "maxNum": "8", "beginTimestamp": "0", "endTimestamp": "99999999999999",
		}, nil)
		return err == nil
	})
	stored, err := remoting.ReadRecords(found.Body, 0)
	require.NoError(t, err)
	require.Len(t, stored, 1)
	assert.Subset(t, stored[0].Properties(), map[string]string{"UNIQ_KEY": "m1", "TAGS": "paid", "KEYS": "account-7", "SHARDING_KEY": "account-7"})
}

func TestOversizedMessagesFailNoNeighbour(t *testing.T) {
	f := newFixture(t)
	f.declare()
	wordy, fitting := sized("wordy", 1), sized("fitting", 1)
	wordy.Metadata["text"], fitting.Metadata["text"] = strings.Repeat("x", maxProperties), strings.Repeat("x", maxProperties-150)

	answers := f.answers(f.backend, sized("first", 1), sized("large", 9<<20), wordy, sized("huge", 16<<20), fitting)
	for i, limit := range []string{"", "maxMessageSize", "limit on properties", "frameMaxLength", ""} {
		if limit == "" {
			assert.NoError(t, answers[i])
		} else {
			assert.ErrorIs(t, answers[i], backends.ErrRefused)
			assert.ErrorContains(t, answers[i], limit)
		}
	}
	assert.Equal(t, []string{"first", "fitting"}, f.take(f.consume(f.backend), 2).IDs())
}

func TestAForeignGroupMakesATopicRoutable(t *testing.T) {
	f := newFixture(t)
	topic, _ := f.names()
	_, err := f.backend.routes.create(f.ctx, topic, 1)
	require.NoError(t, err)
	require.ErrorIs(t, f.answers(f.backend, sized("early", 1))[0], backends.ErrUnroutable)

	q, group := f.firstQueue(), topic // the name that a broker also lists by mistake
	require.NoError(t, f.backend.client.SaveGroup(f.ctx, q.Addr, group, nil, "", 0))
	require.NoError(t, f.backend.client.Commit(f.ctx, q, group, 0))
	f.send(sized("routed", 1))
}

func TestAReadOnlyTopicIsDenied(t *testing.T) {
	f := newFixture(t)
	f.declare()
	share := f.route()[0]
	share.Permission = remoting.Readable
	require.NoError(t, f.backend.client.SaveTopic(f.ctx, f.firstQueue().Topic, share))
	var answer error
	testenv.Eventually(t, "the name server to know", func() bool {
		answer = f.answers(f.open(), sized("m", 1))[0]
		return answer != nil
	})
	assert.ErrorIs(t, answer, backends.ErrDenied)
}

func TestSendsNeedNoNameServerAndEndWithTheirContext(t *testing.T) {
	f := newFixture(t)
	f.declare()
	b, link := f.linked()
	known := b.routes.known[f.firstQueue().Topic]
	known.checked = known.checked.Add(-2 * routeLife)
	require.NoError(t, f.answers(b, sized("m", 1))[0])
	require.NoError(t, b.Ping(f.ctx))

	link.Stall()
	ctx, cancel := context.WithTimeout(f.ctx, 10*commitGap)
	defer cancel()
	answers := b.Send(ctx, []backends.Outgoing{{Topic: f.sub.Topic, Message: sized("held", 7<<20)}})
	assert.ErrorIs(t, answers[0], context.DeadlineExceeded)

	link.Cut()
	assert.Error(t, b.Ping(f.ctx))
}

func TestKeysStayWithABrokerThatIsAway(t *testing.T) {
	f := newFixture(t)
	f.declare()
	topic, _ := f.names()
	require.NoError(t, f.settings.Memory.Save(f.ctx, layoutSubject, notes{{Broker: "broker-z", Name: nickname(topic)}: 1}))
	b := f.open()

	sent := numbered("m", 4)
	sent[0].Metadata[envelope.Key], sent[1].Metadata[envelope.Key] = "1", "2"
	answers := f.answers(b, sent...)
	assert.ErrorContains(t, answers[0], `broker "broker-z"`)
	assert.Equal(t, make([]error, 3), answers[1:])
}

func TestABrokerThatIsAwayMayHaveANewTopic(t *testing.T) {
	f := newFixture(t)
	memory := newProcessMemory()
	require.NoError(t, memory.Save(f.ctx, layoutSubject, notes{{Broker: "broker-z", Name: nickname("another")}: 1}))
	f.settings.Memory = memory
	b := f.open()
	answer := f.answers(b, sized("optional", 1))[0]
	require.ErrorContains(t, answer, "retire broker-z")
	require.NotErrorIs(t, answer, backends.ErrUnroutable)

	f.declare()
	sent := numbered("m", 2)
	sent[0].Metadata[envelope.Key] = "1"
	answers := f.answers(b, sent...)
	assert.ErrorContains(t, answers[0], "retire broker-z", "the number of queues is not known")
	assert.NoError(t, answers[1])
}

// The servers of the tests also take TLS, with a certificate that they sign themselves.
func TestTLSIsVerified(t *testing.T) {
	f := newFixture(t)
	f.settings.URLs = []string{strings.Replace(f.settings.URLs[0], "rocketmq:", "rocketmqs:", 1)}
	var unverified *tls.CertificateVerificationError
	require.ErrorAs(t, f.open().Ping(f.ctx), &unverified)

	verified := make(chan struct{}, 8)
	f.settings.TLS = &tls.Config{InsecureSkipVerify: true, VerifyConnection: func(tls.ConnectionState) error {
		verified <- struct{}{}
		return nil
	}}
	f.backend = f.open()
	f.declare()
	f.send(sized("m", 1))
	assert.Len(t, verified, 2, "the name server and the broker")
}
