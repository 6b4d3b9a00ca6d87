//go:build integration

package amqp_test

import (
	"runtime"
	"strconv"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/millrace-go/millrace/backends/amqp"
	"github.com/millrace-go/millrace/internal/testenv"
)

// These tests count goroutines, so they run alone. A link keeps some for each open socket,
// so a leaked connection shows too.

// consumeBoth starts a consumer on the shared connection, and one that has its own.
func (f *fixture) consumeBoth(b *amqp.Backend) [2]<-chan *message.Message {
	ordered := f.handler("ordered")
	ordered.Ordered = true
	return [...]<-chan *message.Message{f.consume(b, f.sub), f.consume(b, ordered)}
}

func (f *fixture) roundTrip(b *amqp.Backend, consumers [2]<-chan *message.Message, round int) {
	f.Helper()
	id := strconv.Itoa(round)
	f.sendAfterOutage(b, id)
	for _, messages := range consumers {
		for arrived := false; !arrived; {
			msg := testenv.Receive(f, messages)
			msg.Ack()
			testenv.Receive(f, msg.Context().Done()) // the ack is on its way
			arrived = msg.UUID == id
		}
	}
}

func TestReconnectsLeakNothing(t *testing.T) {
	f := on(t, testenv.AMQPURL(t))
	f.queueType = "classic" // quicker, and the same to the client
	url, link := testenv.LinkAMQP(t)
	before := goleak.IgnoreCurrent()
	b := f.open(amqp.Config{URLs: []string{url}, Logger: newLog().Logger})
	consumers := f.consumeBoth(b)
	f.roundTrip(b, consumers, 0)
	// A channel or two may come and go, but not one for each round.
	allowed := runtime.NumGoroutine() + 10

	for round := range 100 {
		link.Cut()
		link.Heal()
		f.roundTrip(b, consumers, round+1)
	}
	testenv.Eventually(t, "the goroutines of old connections to end", func() bool { return runtime.NumGoroutine() <= allowed })
	require.NoError(t, b.Close())
	link.Cut() // healing has replaced the link's own goroutines
	requireNoLeak(t, before)
}

func TestStartsAndStopsLeakNothing(t *testing.T) {
	f := on(t, testenv.AMQPURL(t))
	f.queueType = "classic" // quicker, and the same to the client
	url, _ := testenv.LinkAMQP(t)
	cycle := func(round int) {
		b := f.open(amqp.Config{URLs: []string{url}})
		// Every other stop comes while the consumers are still connecting.
		if consumers := f.consumeBoth(b); round%2 == 0 {
			f.roundTrip(b, consumers, round)
		}
		require.NoError(t, b.Close())
	}
	cycle(0) // the link starts its own goroutines late
	before := goleak.IgnoreCurrent()
	for round := range 100 {
		cycle(round + 1)
	}
	requireNoLeak(t, before)
}

func requireNoLeak(t *testing.T, before goleak.Option) {
	t.Helper()
	var leak error
	defer func() { require.NoError(t, leak) }()
	testenv.Eventually(t, "every goroutine to end", func() bool {
		leak = goleak.Find(before)
		return leak == nil
	})
}
