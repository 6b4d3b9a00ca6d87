package backends_test

import (
	"context"
	"errors"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var inventory = backends.Subscription{Service: "shop", Handler: "inventory", Topic: "paid"}

func always(subscriber message.Subscriber) func(backends.Subscription) (message.Subscriber, error) {
	return func(backends.Subscription) (message.Subscriber, error) { return subscriber, nil }
}

type publisherFunc func(*message.Message) error

func (p publisherFunc) Publish(_ string, messages ...*message.Message) error { return p(messages[0]) }
func (publisherFunc) Close() error                                           { return nil }

func outgoing(ids ...string) (batch []backends.Outgoing) {
	for _, id := range ids {
		batch = append(batch, backends.Outgoing{Topic: inventory.Topic, Message: message.NewMessage(id, nil)})
	}
	return batch
}

func TestWrapAnswersForEachMessage(t *testing.T) {
	t.Parallel()
	backend := backends.Wrap(publisherFunc(func(msg *message.Message) error {
		msg.Metadata.Set("scribble", "x")
		if msg.UUID == "bad" {
			return backends.ErrRefused
		}
		return nil
	}), nil)
	batch := outgoing("a", "bad", "b")
	assert.Equal(t, []error{nil, backends.ErrRefused, nil}, backend.Send(t.Context(), batch))
	assert.Empty(t, batch[0].Message.Metadata)
}

func TestWrapAbandonsAHungPublish(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	backend := backends.Wrap(publisherFunc(func(*message.Message) error {
		cancel()
		<-t.Context().Done()
		return nil
	}), nil)
	assert.Equal(t, []error{context.Canceled, context.Canceled}, backend.Send(ctx, outgoing("a", "b")))
}

func TestWrapWaitsOutAnOutage(t *testing.T) {
	t.Parallel()
	transport := gochannel.NewGoChannel(gochannel.Config{Persistent: true}, nil)
	up := make(chan struct{})
	backend := backends.Wrap(transport, func(backends.Subscription) (message.Subscriber, error) {
		select {
		case <-up:
			return transport, nil
		default:
			return nil, errors.New("down")
		}
	})
	t.Cleanup(func() { assert.NoError(t, backend.Close()) })

	require.ErrorContains(t, backend.Declare(t.Context(), inventory), "down")
	messages, err := backend.Consume(t.Context(), inventory)
	require.NoError(t, err)
	require.ErrorContains(t, backend.Send(t.Context(), outgoing("early"))[0], `declare handler "inventory"`)

	close(up)
	require.NoError(t, backend.Send(t.Context(), outgoing("late"))[0])
	assert.Equal(t, "late", testenv.Receive(t, messages).UUID)
}

func TestWrapKeepsToThePrefetch(t *testing.T) {
	t.Parallel()
	source := eager{make(chan *message.Message, 3)}
	for _, out := range outgoing("a", "b", "c") {
		source.messages <- out.Message
	}
	backend := backends.Wrap(publisherFunc(nil), always(source))
	sub := inventory
	sub.Prefetch = 2
	messages, err := backend.Consume(t.Context(), sub)
	require.NoError(t, err)

	testenv.Receive(t, messages)
	testenv.Receive(t, messages)
	require.NoError(t, backend.Close())
	assert.Len(t, source.messages, 1)
}

func TestWrapGivesBackWhatAStoppedConsumerHeld(t *testing.T) {
	t.Parallel()
	source, batch := eager{make(chan *message.Message, 3)}, outgoing("acked", "held", "offered")
	for _, out := range batch {
		source.messages <- out.Message
	}
	backend := backends.Wrap(publisherFunc(nil), always(source))
	t.Cleanup(func() { assert.NoError(t, backend.Close()) })
	ctx, stop := context.WithCancel(t.Context())
	sub := inventory
	sub.Prefetch = 1
	messages, err := backend.Consume(ctx, sub)
	require.NoError(t, err)

	testenv.Receive(t, messages).Ack()
	testenv.Receive(t, messages)
	stop()
	testenv.Receive(t, batch[0].Message.Acked())
	testenv.Receive(t, batch[1].Message.Nacked())
	testenv.Receive(t, batch[2].Message.Nacked())
}

// eager hands out messages without waiting for acks.
type eager struct{ messages chan *message.Message }

func (e eager) Subscribe(context.Context, string) (<-chan *message.Message, error) {
	return e.messages, nil
}
func (eager) Close() error { return nil }

func TestWrapLeavesTheContextOfASentMessageAlive(t *testing.T) {
	t.Parallel()
	var sent *message.Message
	backend := backends.Wrap(publisherFunc(func(msg *message.Message) error { sent = msg; return nil }), nil)
	require.NoError(t, backend.Send(t.Context(), outgoing("a"))[0])
	require.NoError(t, backend.Close())
	assert.NoError(t, sent.Context().Err())
}

func TestWrapSendsNothingUntilAPatternIsDeclared(t *testing.T) {
	t.Parallel()
	backend := backends.Wrap(publisherFunc(func(*message.Message) error { return nil }),
		func(backends.Subscription) (message.Subscriber, error) { return nil, errors.New("down") })
	require.Error(t, backend.Declare(t.Context(), backends.Subscription{Handler: "audit", Topic: "#"}))
	assert.ErrorContains(t, backend.Send(t.Context(), outgoing("a"))[0], "down")
	require.NoError(t, backend.Close())
}

// initializer is a subscriber whose declarations the test answers.
type initializer struct {
	eager
	declare func(topic string) error
}

func (i initializer) SubscribeInitialize(topic string) error { return i.declare(topic) }

func TestWrapHoldsBackOnlyTheTopicsOfAFailedDeclaration(t *testing.T) {
	t.Parallel()
	for failed, isHeld := range map[string]map[string]bool{
		"order.paid":   {"order.paid": true, "order.paid.eu": false, "user.made": false},
		"order.#":      {"order": true, "order.paid": true, "user.made": false},
		"order/+/eu":   {"order/paid/eu": true, "user/made/eu": false},
		"order|user.*": {"order": true, "user.made": true},
	} {
		backend := backends.Wrap(publisherFunc(func(*message.Message) error { return nil }),
			always(initializer{declare: func(string) error { return errors.New("down") }}))
		require.Error(t, backend.Declare(t.Context(), backends.Subscription{Handler: "audit", Topic: failed}))
		for topic, held := range isHeld {
			err := backend.Publish(topic, message.NewMessage("a", nil))
			assert.Equal(t, held, err != nil, "%s, while %s is not declared: %v", topic, failed, err)
		}
		require.NoError(t, backend.Close())
	}
}

func TestWrapDeclaresAndSendsBesideAHungDeclaration(t *testing.T) {
	t.Parallel()
	ctx, giveUp := context.WithCancel(t.Context())
	backend := backends.Wrap(publisherFunc(func(*message.Message) error { return nil }), always(initializer{declare: func(topic string) error {
		if topic == "hung" {
			giveUp()
			<-t.Context().Done()
		}
		return nil
	}}))
	t.Cleanup(func() { assert.NoError(t, backend.Close()) })
	require.ErrorIs(t, backend.Declare(ctx, backends.Subscription{Handler: "audit", Topic: "hung"}), context.Canceled)

	done := make(chan error, 1)
	go func() {
		done <- errors.Join(backend.Declare(t.Context(), inventory), backend.Send(t.Context(), outgoing("a"))[0])
	}()
	assert.NoError(t, testenv.Receive(t, done))
}
