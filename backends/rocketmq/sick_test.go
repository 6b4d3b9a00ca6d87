//go:build brokers

package rocketmq

import (
	"strconv"
	"testing"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/sicktest"
)

// keyOf returns keys that belong to one of two queues.
func keyOf(queue int) func(int) string {
	return func(n int) string {
		for key := strconv.Itoa(n); ; key += "1" {
			if queueOfKey(key, 2) == queue {
				return key
			}
		}
	}
}

// The sender knows the one broker under two names, and reaches the first of them through a link.
//
// Promise: Trouble stays where it is.
func TestAFrozenBrokerDelaysOnlyItsKeys(t *testing.T) {
	f := newFixture(t)
	f.declare()
	topic, _ := f.names()
	arrivals, frozen := f.consume(f.backend), f.route()[0]
	b, _ := f.linked()
	link := testenv.NewLink(t, frozen.Addr)
	frozen.Broker, frozen.Addr = "a-frozen-broker", link.Addr()
	b.routes.learn(topic, append(f.route(), frozen))
	link.Stall()
	sicktest.Run(t, b, link.Heal,
		sicktest.Place{Topic: f.sub.Topic, Key: keyOf(0), Arrivals: arrivals},
		sicktest.Place{Topic: f.sub.Topic, Key: func(int) string { return keyOf(1)(0) }, Arrivals: arrivals},
		sicktest.Place{Topic: f.sub.Topic, Key: func(int) string { return "" }, Arrivals: arrivals})
}
