package amqp_test

import (
	"crypto/tls"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/amqp"
)

// Nothing here connects to it.
var unused = []string{"amqp://user:s3cr3t@broker.invalid/"}

func TestNewRefusesABadURLWithoutQuotingIt(t *testing.T) {
	t.Parallel()
	for url, advice := range map[string]string{
		"http://user:s3cr3t@host/":               "write amqp://",
		"user:s3cr3t@host":                       "write amqp://",
		"amqp://user:s3cr3t%zz@host/":            "percent-encode",
		"amqp://user:12/s3cr3t@host/":            "percent-encode",
		"amqp://user:12#s3cr3t@host/":            "percent-encode",
		"amqp://user:s3cr3t@host:port/":          "write amqp://",
		"amqps://user:s3cr3t@host/?cacertfile=a": "TLS configuration",
	} {
		_, err := amqp.New(amqp.Config{URLs: []string{unused[0], url}})
		require.ErrorContains(t, err, advice, url)
		assert.ErrorContains(t, err, "URL 2")
		assert.NotContains(t, err.Error(), "s3cr3t")
	}
}

func TestNewRefusesWhatCannotWork(t *testing.T) {
	t.Parallel()
	queue := func(q amqp.Queue) map[string]amqp.Queue { return map[string]amqp.Queue{"sms": q} }
	topic := func(t amqp.Topic) map[string]amqp.Topic { return map[string]amqp.Topic{"paid": t} }
	long := strings.Repeat("n", 256)
	for want, cfg := range map[string]amqp.Config{
		"no broker URL":                              {},
		"would connect in the clear":                 {URLs: unused, TLS: &tls.Config{}},
		"must be one of quorum, classic":             {URLs: unused, QueueType: "stream"},
		`topic "paid": exchange_type must be one of`: {URLs: unused, Topics: topic(amqp.Topic{ExchangeType: "headers"})},
		"routing_key is longer than the 255 bytes":   {URLs: unused, Topics: topic(amqp.Topic{RoutingKey: long})},
		`"sms": name is longer than the 255 bytes`:   {URLs: unused, Queues: queue(amqp.Queue{Name: long})},
		"ttl must be more than 0":                    {URLs: unused, Queues: queue(amqp.Queue{TTL: -1})},
		"as its owner declared it":                   {URLs: unused, Queues: queue(amqp.Queue{Existing: true, MaxLength: 1})},
		"needs a quorum queue":                       {URLs: unused, QueueType: "classic", Queues: queue(amqp.Queue{DeliveryLimit: 1})},
		`overflow must be one of`:                    {URLs: unused, Queues: queue(amqp.Queue{Overflow: "drop"})},
	} {
		_, err := amqp.New(cfg)
		assert.ErrorContains(t, err, want)
	}
}

func TestDeclareRefusesWithoutAskingTheBroker(t *testing.T) {
	t.Parallel()
	b, err := amqp.New(amqp.Config{URLs: unused, Queues: map[string]amqp.Queue{"sms": {TTL: time.Hour}}})
	require.NoError(t, err)
	defer func() { assert.NoError(t, b.Close()) }()
	for want, sub := range map[string]backends.Subscription{
		`"sms" is ordered`:   {Service: "shop", Handler: "sms", Topic: "paid", Ordered: true},
		`handler name "a/b"`: {Service: "shop", Handler: "a/b", Topic: "paid"},
	} {
		err := b.Declare(t.Context(), sub)
		assert.ErrorIs(t, err, backends.ErrRefused)
		assert.ErrorContains(t, err, want)
	}
	_, err = b.Subscribe(t.Context(), "paid")
	assert.ErrorContains(t, err, "set Config.Group")
}
