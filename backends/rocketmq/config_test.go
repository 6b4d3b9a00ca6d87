package rocketmq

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
	type named = map[string]backends.Resource
	urls := func(urls ...string) backends.Settings { return backends.Settings{URLs: urls} }
	good := []string{"rocketmq://key:hush@127.0.0.1:1"}
	for _, test := range []struct {
		settings backends.Settings
		want     string
	}{
		{urls(), "name a name server"},
		{urls("amqp://key:hush@127.0.0.1"), "url 1: write rocketmq://"},
		{urls("rocketmq://key:hush%zz@127.0.0.1"), "url 1: write rocketmq://"},
		{urls("rocketmq://key:12/hush@127.0.0.1"), "url 1: write rocketmq://"},
		{urls("rocketmq://127.0.0.1?secret=hush"), "url 1: write rocketmq://"},
		{urls("rocketmq://127.0.0.1;127.0.0.2"), "one name server in each URL"},
		{urls("rocketmq://hush@127.0.0.1"), "both the access key and the secret key"},
		{urls(good[0], "rocketmq://127.0.0.1:2"), "url 2: all URLs need the same"},
		{backends.Settings{URLs: good, TLS: &tls.Config{}}, "use rocketmqs://"},
		{backends.Settings{URLs: []string{"rocketmqs://127.0.0.1"}, TLS: &tls.Config{InsecureSkipVerify: true}}, "would accept any server"},
		{backends.Settings{URLs: good, Partitions: -1}, "partitions"},
		{backends.Settings{URLs: good, Replicas: 3}, "replicas"},
		{backends.Settings{URLs: good, Service: "a b"}, "service name"},
		{backends.Settings{URLs: good, Topics: named{"paid": {Name: "order.paid"}}}, `cannot have the name "order.paid"`},
		{backends.Settings{URLs: good, Groups: named{"a": {Name: strings.Repeat("g", 121)}}}, "1 to 120 characters"},
		{backends.Settings{URLs: good, Groups: named{"a": {Name: "g"}, "b": {Name: "g"}}}, `the handlers "a" and "b" both have the name "g"`},
	} {
		_, err := Transport.New(test.settings)
		require.ErrorContains(t, err, test.want)
		assert.NotContains(t, err.Error(), "hush")
	}
}

func TestAHandlerCannotTakeAnothersGroup(t *testing.T) {
	cfg, err := newConfig(backends.Settings{
		URLs: []string{"rocketmq://127.0.0.1:1"}, Service: "shop", Groups: map[string]backends.Resource{"a": {Name: "shop|b"}},
	})
	require.NoError(t, err)
	_, err = cfg.subscription(backends.Subscription{Service: "shop", Handler: "b", Topic: "t"})
	assert.ErrorIs(t, err, backends.ErrRefused)
}

func TestDerivedNames(t *testing.T) {
	for name, want := range map[string]string{
		"order_paid": "order_paid", "order.paid": "order%2Epaid", ":RETRY:x": "%3ARETRY%3Ax", "TBW102": "%54BW102", "shop|a.b": "shop|a%2Eb",
	} {
		assert.Equal(t, want, derive(name, maxTopicName))
	}
	rapid.Check(t, func(t *rapid.T) {
		prefix, ending := rapid.StringMatching(`\.{0,96}`).Draw(t, "prefix"), rapid.StringMatching(`[.:2E3Aa_]{1,4}`)
		a, b := prefix+ending.Draw(t, "a"), prefix+ending.Draw(t, "b")
		assert.Equal(t, a == b, derive(a, maxTopicName) == derive(b, maxTopicName))
		assert.Regexp(t, `^[%|a-zA-Z0-9_-]{1,127}$`, derive(a, maxTopicName))
	})
}

func TestKeysHashAsInJava(t *testing.T) {
	assert.Equal(t, 99162322%7, queueOfKey("hello", 7))
	assert.Equal(t, 2147483648%7, queueOfKey("polygenelubricants", 7), "its hash code is the smallest int")
}

func TestASyncMasterIsNotEnough(t *testing.T) {
	for settings, want := range map[string]bool{
		"brokerRole=SYNC_MASTER inSyncReplicas=1":                                                        false,
		"brokerRole=SYNC_MASTER inSyncReplicas=2":                                                        true,
		"brokerRole=ASYNC_MASTER inSyncReplicas=2":                                                       false,
		"brokerRole=SYNC_MASTER inSyncReplicas=2 enableAutoInSyncReplicas=true minInSyncReplicas=1":      false,
		"brokerRole=SYNC_MASTER enableControllerMode=true allAckInSyncStateSet=true minInSyncReplicas=1": false,
		"brokerRole=SYNC_MASTER enableControllerMode=true allAckInSyncStateSet=true minInSyncReplicas=2": true,
		"enableDLegerCommitLog=true":                                                                     true,
	} {
		broker := map[string]string{}
		for setting := range strings.FieldsSeq(settings) {
			name, value, _ := strings.Cut(setting, "=")
			broker[name] = value
		}
		broker["flushDiskType"] = "ASYNC_FLUSH"
		assert.Equal(t, want, len(risks(broker)) == 0, settings)
		broker["flushDiskType"] = "SYNC_FLUSH"
		assert.Equal(t, want || broker["enableControllerMode"] == "", len(risks(broker)) == 0, settings)
	}
}
