package middleware_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/middleware"
)

func TestAQueueLeavesItsBacklogWithTheSubscriber(t *testing.T) {
	const total, bound = 30, 5
	in, pubSub := onSQLite(t), newPubSub(t)
	queue := must(middleware.NewQueue(in.Store, pubSub, middleware.QueueConfig{Service: service, Handler: handler, Topic: topic, MaxStored: bound}))
	slow, release := context.WithCancel(t.Context())
	defer release()
	var handled notes[string]
	serve(t, queue, func(msg *message.Message) error {
		<-slow.Done()
		handled.add(msg.UUID)
		return nil
	})
	var ids []string
	for i := range total {
		ids = append(ids, strconv.Itoa(i))
	}
	publish(t, pubSub, ids...)
	in.Stored().Queued().Await(bound)
	assert.Never(t, func() bool { return in.Stored().Queued().Count() > bound }, 300*time.Millisecond, 20*time.Millisecond)
	release()
	testenv.Eventually(t, "every message", func() bool { return len(handled.all()) >= total })
	assert.ElementsMatch(t, ids, handled.all())
}
