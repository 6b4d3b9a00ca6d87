package stockrouter_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/examples/watermill/stockrouter"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/testshop"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/store"
)

const (
	poisonStep = 1 + iota
	retryStep
	dedupStep
	timeoutStep
	confirmStep
	queueStep
)

var errDown = errors.New("the carrier is down")

// adopted is a stock router that has taken some of the steps.
type adopted struct {
	*testshop.Bare
	pubSub *gochannel.GoChannel
	calls  atomic.Int32
}

// adopt runs a stock router with the steps up to one. Its handler writes a shipment, then calls finish.
func adopt(t *testing.T, step int, finish func(ctx context.Context, call int32) ([]*message.Message, error)) *adopted {
	t.Parallel()
	s := &adopted{Bare: testshop.NewBare(t, teststore.Open(t, testenv.NewDatabase(t, "sqlite"), 0), stockrouter.Service)}
	s.Do("CREATE TABLE shipments (id TEXT NOT NULL)")
	s.pubSub = gochannel.NewGoChannel(gochannel.Config{BlockPublishUntilSubscriberAck: true, Persistent: true}, nil)
	ship := func(msg *message.Message) ([]*message.Message, error) {
		if tx, ok := store.TxFrom(msg.Context()); ok {
			if _, err := tx.ExecContext(msg.Context(), "INSERT INTO shipments (id) VALUES ($1)", msg.UUID); err != nil {
				return nil, err
			}
		}
		return finish(msg.Context(), s.calls.Add(1))
	}

	var subscriber message.Subscriber = s.pubSub
	var later middleware.Deferrer
	if step == queueStep {
		queue, err := stockrouter.Queue(s.Store, s.pubSub)
		require.NoError(t, err)
		subscriber, later = queue, queue
	}
	must := func(m message.HandlerMiddleware, err error) message.HandlerMiddleware {
		require.NoError(t, err)
		return m
	}
	chain := []message.HandlerMiddleware{
		must(stockrouter.Poison(s.Store)), must(stockrouter.Retry(later)), must(stockrouter.Dedup(s.Store)),
		middleware.Timeout(2 * time.Second), must(stockrouter.Confirm(t.Context(), s.Store)),
	}
	r, err := message.NewRouter(message.RouterConfig{}, nil)
	require.NoError(t, err)
	r.AddHandler(stockrouter.Handler, stockrouter.Topic, subscriber, "order.shipped", s.pubSub, ship).AddMiddleware(chain[:min(step, len(chain))]...)
	s.Go(r.Run)
	testenv.Receive(t, r.Running())
	return s
}

// deliver returns once the message has been acked.
func (s *adopted) deliver(t *testing.T) {
	acked := make(chan error, 1)
	go func() { acked <- s.pubSub.Publish(stockrouter.Topic, message.NewMessage("order-1", nil)) }()
	require.NoError(t, testenv.Receive(t, acked))
}

func (s *adopted) onlyPoison(t *testing.T) poison.Entry {
	entries, err := s.Poison.List(t.Context(), poison.Filter{})
	require.NoError(t, err)
	require.Len(t, entries, 1)
	return entries[0]
}

func failTimes(n int32) func(context.Context, int32) ([]*message.Message, error) {
	return func(_ context.Context, call int32) ([]*message.Message, error) {
		if call <= n {
			return nil, errDown
		}
		return nil, nil
	}
}

func TestPoisonKeepsAFailedMessage(t *testing.T) {
	s := adopt(t, poisonStep, failTimes(1))
	s.deliver(t)
	entry := s.onlyPoison(t)
	require.Equal(t, []string{"order-1", stockrouter.Handler, errDown.Error()}, []string{entry.MessageID, entry.Handler, entry.Error})
}

func TestRetryOutlastsTwoFailures(t *testing.T) {
	s := adopt(t, retryStep, failTimes(2))
	s.deliver(t)
	require.EqualValues(t, 3, s.calls.Load())
	require.Zero(t, s.Stored().Poison().Count())
}

func TestDedupGivesOneEffect(t *testing.T) {
	s := adopt(t, dedupStep, failTimes(1))
	s.deliver(t)
	s.deliver(t)
	require.EqualValues(t, 2, s.calls.Load(), "the failure, the success, and no call for the duplicate")
	require.Equal(t, 1, s.Count("shipments"))
}

func TestTimeoutEndsOnlyOneAttempt(t *testing.T) {
	s := adopt(t, timeoutStep, func(ctx context.Context, call int32) ([]*message.Message, error) {
		if call == 1 {
			<-ctx.Done()
		}
		return nil, ctx.Err()
	})
	s.deliver(t)
	require.Equal(t, 1, s.Count("shipments"))
}

func TestConfirmCommitsTheOutput(t *testing.T) {
	s := adopt(t, confirmStep, func(context.Context, int32) ([]*message.Message, error) {
		return []*message.Message{message.NewMessage("", []byte("shipped"))}, nil
	})
	s.deliver(t)
	s.deliver(t)
	require.Equal(t, 1, s.Stored().Queued().On("order.shipped").Count())
}

func TestQueueAddsLaterAttemptsAndReplay(t *testing.T) {
	s := adopt(t, queueStep, failTimes(6))
	s.deliver(t)
	for calls := int32(3); calls < 6; calls++ {
		testenv.Eventually(t, "the wait for a later attempt", func() bool {
			return s.calls.Load() == calls && s.Stored().Queued().PutOff(0).Count() == 1
		})
		s.DB.Advance(6 * time.Minute)
	}
	s.Stored().Poison().Await(1)
	require.NoError(t, s.Poison.Replay(t.Context(), s.onlyPoison(t).ID))
	s.Await(1, "shipments")
}
