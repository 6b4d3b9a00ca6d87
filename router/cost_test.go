package router_test

import (
	"context"
	"runtime/metrics"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/router"
)

// It is not parallel, because it counts for the whole process.
func TestAMessageStartsOneGoroutineAndAllocatesLittle(t *testing.T) {
	const messages = 4000
	s := newShop(t, testenv.NewDatabase(t, "sqlite"), "sql")
	s.Config.Handlers = map[string]router.HandlerConfig{"count": {Prefetch: messages, Concurrency: 500}}
	var handled atomic.Int64
	samples := make(chan [2]float64, 2)
	r := s.Router()
	s.Topic.HandleExternal(r, "count", func(context.Context, event) error {
		if n := handled.Add(1); n == messages/4 || n == messages*3/4 { // by then all are claimed
			counts := []metrics.Sample{{Name: "/sched/goroutines-created:goroutines"}, {Name: "/gc/heap/allocs:objects"}}
			metrics.Read(counts)
			samples <- [2]float64{float64(counts[0].Value.Uint64()), float64(counts[1].Value.Uint64())}
		}
		return nil
	})

	registering := s.Router()
	s.Topic.Handle(registering, "count", recorder("count"))
	s.Start(registering)()
	forwarder := s.Router()
	stop := s.Start(forwarder)
	s.PublishAll(forwarder, messages, nil)
	awaitHistory(s, messages)
	stop()

	s.Start(r)
	from, to := testenv.Receive(t, samples), testenv.Receive(t, samples)
	goroutines, allocations := (to[0]-from[0])/(messages/2), (to[1]-from[1])/(messages/2)
	t.Logf("%.2f goroutines and %.1f allocations for each message", goroutines, allocations)
	assert.Less(t, goroutines, 2.0, "Watermill's, and a share of those that the inbox's statements need")
	assert.Less(t, allocations, 100.0)
}
