//go:build unix && integration && brokers

package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
)

// Promise: The transport is configuration.
func TestBrokersShortStorm(t *testing.T) {
	together(t, map[string]setting{"kafka": withJava[0], "rocketmq": withJava[1]}, shortStorm)
}

// These brokers do not count deliveries, and take an ack only a moment later. So a killer could make copies of itself without end.
func TestBrokersMessageThatKillsItsProcessIsPoison(t *testing.T) {
	together(t, map[string]string{"kafka": "kafka", "rocketmq": "rocketmq"}, func(t *testing.T, kind string) {
		s := onShared(t, setting{"postgres", overSQL}, spec{Lease: shortLease})
		s.Brokers = []string{testenv.BrokerURL(t, kind)}
		st := open(t, s)
		const killer = 4
		orders := make([]order, 12)
		for i := range orders {
			orders[i] = order{ID: int64(i), Account: i % 4, Seq: i, Exits: i == killer}
		}
		st.submit(orders...)

		finish(t, st, violations{Poisoned: 1})
		require.Equal(t, killer, st.count("SELECT order_id FROM refunds WHERE cause LIKE 'crashed: %, 3 times'"))
		t.Logf("it ended %d processes", st.count("SELECT COUNT(*) FROM runs"))
	})
}
