package nats_test

import (
	"crypto/tls"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/nats"
)

func TestBadSettingsNameTheFixAndNoSecret(t *testing.T) {
	urls := func(urls ...string) backends.Settings { return backends.Settings{URLs: urls} }
	one := []string{"natss://127.0.0.1:1"}
	for want, settings := range map[string]backends.Settings{
		"there is no URL":             {},
		"percent-encode":              urls("nats://shop:s3cret%@127.0.0.1"),
		"natss:// for TLS":            urls("tls://127.0.0.1"),
		"further servers in urls":     urls("nats://127.0.0.1,127.0.0.2"),
		"only parameter":              urls("nats://127.0.0.1?token=s3cret"),
		"nats://:token@host":          urls("nats://s3cret@127.0.0.1"),
		"port must be":                urls("nats://127.0.0.1:70000"),
		"write one of":                urls("nats://:@127.0.0.1"),
		"?credentials=FILE":           urls("nats://127.0.0.1?credentials="),
		"URL 2 differs":               urls("nats://a:s3cret@127.0.0.1", "nats://b:s3cret@127.0.0.2"),
		"write natss://":              {URLs: []string{"nats://127.0.0.1"}, TLS: &tls.Config{}},
		"does not verify":             {URLs: one, TLS: &tls.Config{InsecureSkipVerify: true}},
		"use 1 to 5":                  {URLs: one, Replicas: 6},
		"single dots":                 {URLs: one, Topics: map[string]backends.Resource{"paid": {Name: "orders.*"}}},
		"with no space and none of .": {URLs: one, Groups: map[string]backends.Resource{"ledger": {Name: "a.b"}}},
	} {
		_, err := nats.Transport.New(settings)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "s3cret")
	}
}
