package middleware_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/stretchr/testify/assert"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/middleware"
)

func TestAQueueLeavesItsBacklogWithTheSubscriber(t *testing.T) {
	const total, bound = 30, 5
	// One message at a time, because a batch is stored whole and could pass the bound.
	in, pubSub := onSQLite(t), gochannel.NewGoChannel(gochannel.Config{BlockPublishUntilSubscriberAck: true}, nil)
	queue := must(middleware.NewQueue(in.Store, pubSub, middleware.QueueConfig{Service: service, Handler: handler, Topic: topic, MaxStored: bound}))
	slow, release := context.WithCancel(t.Context())
	defer release()
	var handled notes[string]
	serve(t, queue, func(msg *message.Message) error {
		<-slow.Done()
		handled.add(msg.UUID)
		return nil
	})
	var messages message.Messages
	for i := range total {
		messages = append(messages, message.NewMessage(strconv.Itoa(i), nil))
	}
	published := make(chan error, 1)
	go func() { published <- pubSub.Publish(topic, messages...) }()
	in.Stored().Queued().Await(bound)
	assert.Never(t, func() bool { return in.Stored().Queued().Count() > bound }, 300*time.Millisecond, 20*time.Millisecond)
	release()
	testenv.Eventually(t, "every message", func() bool { return len(handled.all()) >= total })
	assert.ElementsMatch(t, messages.IDs(), handled.all())
	assert.NoError(t, testenv.Receive(t, published))
}
