package kafka

import (
	"crypto/tls"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/millrace-go/millrace/backends"
)

func TestBadSettingsAreRefused(t *testing.T) {
	urls := func(urls ...string) backends.Settings { return backends.Settings{URLs: urls} }
	good := []string{"kafka://shop:s3cret@127.0.0.1"}
	type named = map[string]backends.Resource
	for _, test := range []struct {
		want     string
		settings backends.Settings
	}{
		{"there is no URL", urls()},
		{"must start with kafka://", urls("amqp://shop:s3cret@127.0.0.1")},
		{"percent-encode", urls("kafka://shop:s3cret/x@127.0.0.1")},
		{"one host", urls("kafka://")},
		{"one host", urls("kafka://127.0.0.1,127.0.0.2:9092")},
		{"port", urls("kafka://127.0.0.1:70000")},
		{"no path", urls("kafka://127.0.0.1/s3cret")},
		{"only parameter", urls("kafka://127.0.0.1?password=s3cret")},
		{"only parameter", urls("kafka://shop:1?s3cret@127.0.0.1")},
		{"only parameter", urls("kafkas://127.0.0.1?insecure=true")},
		{"user and a password", urls("kafka://shop@127.0.0.1")},
		{"user and a password", urls("kafka://127.0.0.1?mechanism=plain")},
		{"scram-sha-512, scram-sha-256 or plain", urls("kafka://shop:s3cret@127.0.0.1?mechanism=gssapi")},
		{"URL 2 differs", urls("kafkas://127.0.0.1", "kafka://127.0.0.2")},
		{"URL 2 differs", urls(good[0], "kafka://other:s3cret@127.0.0.2")},
		{"write kafkas://", backends.Settings{URLs: good, TLS: &tls.Config{}}},
		{"does not verify", backends.Settings{URLs: []string{"kafkas://127.0.0.1"}, TLS: &tls.Config{InsecureSkipVerify: true}}},
		{"partitions is -1", backends.Settings{URLs: good, Partitions: -1}},
		{"replicas is 70000", backends.Settings{URLs: good, Replicas: 70000}},
		{"limits.payload", backends.Settings{URLs: good, MaxPayload: 1 << 30}},
		{"service name", backends.Settings{URLs: good, Service: "a/b"}},
		{`cannot have the name "a:b"`, backends.Settings{URLs: good, Topics: named{"paid": {Name: "a:b"}}}},
		{`cannot have the name "a\nb"`, backends.Settings{URLs: good, Groups: named{"ledger": {Name: "a\nb"}}}},
		{`topics "a" and "b" both`, backends.Settings{URLs: good, Topics: named{"a": {Name: "b"}, "b": {Existing: true}}}},
		{`handlers "a" and "b" both`, backends.Settings{URLs: good, Groups: named{"a": {Name: "g"}, "b": {Name: "g"}}}},
	} {
		_, err := Transport.New(test.settings)
		if assert.ErrorContains(t, err, test.want) {
			assert.NotContains(t, err.Error(), "s3cret")
		}
	}
}

func TestURLsGiveAddressAndLogin(t *testing.T) {
	c, err := urlForm.Parse([]string{"kafkas://shop:p%40ss@[::1]/?mechanism=PLAIN"}, nil)
	require.NoError(t, err)
	assert.Equal(t, []string{"[::1]:9092", "shop", "p@ss"}, append(c.Addresses, c.User, c.Password))
	assert.NotNil(t, c.TLS)
	mechanism, err := saslOf(c.Login)
	require.NoError(t, err)
	assert.Equal(t, "PLAIN", mechanism.Name())

	b, err := Transport.New(backends.Settings{URLs: []string{"kafka://shop:s3cret@127.0.0.1", "kafka://127.0.0.2"}})
	require.NoError(t, err)
	assert.Nil(t, b.(*backend).client, "New must not connect, or start anything that needs a Close")
	assert.NoError(t, b.Close())
}

func TestAConfiguredNameIsNotSharedWithADerivedOne(t *testing.T) {
	n, err := newNames(backends.Settings{Service: "shop", Groups: map[string]backends.Resource{"a": {Name: "shop/b"}}})
	require.NoError(t, err)
	_, _, err = n.Of(backends.Subscription{Service: "shop", Handler: "b", Topic: "paid"})
	assert.ErrorIs(t, err, backends.ErrRefused)

	topic, group, err := n.Of(backends.Subscription{Service: "bank", Handler: "a", Topic: "order.paid"})
	require.NoError(t, err)
	assert.Equal(t, `group "bank/a" on topic "order.paid"`, target{topic: topic, group: group}.String())
}

func TestTopicNamesAreLegalAndOneToOne(t *testing.T) {
	assert.Equal(t, "millrace--order-cpaid", topicName("order:paid"))
	assert.Regexp(t, legalTopic, topicName(strings.Repeat(":", 100)))
	owners := map[string]string{backupTopic: "the backups", ".": "nobody", "..": "nobody"}
	parts := rapid.SampledFrom([]string{":", "-", "c", ".", "_", escapedPrefix, "offsets"})
	rapid.Check(t, func(t *rapid.T) {
		for _, topic := range rapid.SliceOfN(rapid.SliceOfN(parts, 1, 4), 50, 50).Draw(t, "topics") {
			name := strings.Join(topic, "")
			mapped := topicName(name)
			if owner, taken := owners[mapped]; taken {
				require.Equal(t, owner, name)
			}
			owners[mapped] = name
			require.True(t, legalTopic.MatchString(mapped), mapped)
		}
	})
}
