//go:build integration

package integration_test

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/store"
)

const stockService, stockHandler = "shop", "shipping"

var errNoCarrier = errors.New("no carrier")

// stockShop is one handler on a stock router. It writes a shipment, may then fail, and returns a message.
type stockShop struct {
	*stockPubSub
	poison  *poison.Store
	sink    middleware.PoisonSink
	retry   middleware.RetryConfig
	confirm middleware.ConfirmConfig
}

func newStockShop(t *testing.T, ps *stockPubSub) *stockShop {
	ps.Do("CREATE TABLE shipments (id VARCHAR(36) NOT NULL)") // no unique index, so that a doubled effect shows
	dead, err := poison.New(ps.Store, stockService)
	require.NoError(t, err)
	confirmed, err := middleware.NewConfirmPublisher(ps.publisher(), middleware.ConfirmPublisherConfig{Timeout: time.Minute})
	require.NoError(t, err)
	return &stockShop{
		stockPubSub: ps, poison: dead, sink: dead, confirm: middleware.ConfirmConfig{Publisher: confirmed},
		retry: middleware.RetryConfig{Initial: time.Millisecond, Logger: testenv.Logger(t)},
	}
}

func (s *stockShop) run(from message.Subscriber, fail func(*message.Message) error) (stop func()) {
	must := func(m message.HandlerMiddleware, err error) message.HandlerMiddleware {
		require.NoError(s.t, err)
		return m
	}
	inbox, err := middleware.NewInbox(s.Store, middleware.InboxConfig{})
	require.NoError(s.t, err)
	r, err := message.NewRouter(message.RouterConfig{}, nil)
	require.NoError(s.t, err)
	r.AddHandler(stockHandler, s.paid, from, s.shipped, s.publisher(), func(msg *message.Message) ([]*message.Message, error) {
		tx, _ := store.TxFrom(msg.Context())
		if err := s.DB.On(tx).Do(msg.Context(), sqldb.Q("INSERT INTO shipments VALUES ($1)", msg.UUID)); err != nil {
			return nil, err
		}
		return []*message.Message{message.NewMessage("", msg.Payload)}, fail(msg)
	}).AddMiddleware(
		must(middleware.Poison(middleware.PoisonConfig{Sink: s.sink, Logger: testenv.Logger(s.t)})),
		must(middleware.Retry(s.retry)),
		must(middleware.Dedup(middleware.DedupConfig{Deduper: inbox, Service: stockService})),
		must(middleware.Confirm(s.confirm)),
	)
	ran := s.Go(r.Run)
	testenv.Receive(s.t, r.Running())
	stop = sync.OnceFunc(func() { assert.NoError(s.t, errors.Join(r.Close(), from.Close())); ran() })
	s.t.Cleanup(stop)
	return stop
}

// checkShipped holds the table and the output topic to these ids, once each.
func (s *stockShop) checkShipped(ids ...string) {
	rows, err := sqldb.Column[string](s.t.Context(), s.DB.Pool(), sqldb.Q("SELECT id FROM shipments"))
	require.NoError(s.t, err)
	assert.ElementsMatch(s.t, ids, rows)

	var causes []string
	outputIDs := map[string]bool{}
	for _, msg := range s.collect(s.shipped) {
		cause := msg.Metadata["causation_id"]
		assert.JSONEq(s.t, `"`+cause+`"`, string(msg.Payload))
		causes, outputIDs[msg.UUID] = append(causes, cause), true
	}
	assert.ElementsMatch(s.t, ids, causes)
	assert.Len(s.t, outputIDs, len(ids))
}

func (s *stockShop) poisoned() map[string]*poison.Detail {
	entries, err := s.poison.List(s.t.Context(), poison.Filter{})
	require.NoError(s.t, err)
	details := map[string]*poison.Detail{}
	for _, entry := range entries {
		details[entry.MessageID], err = s.poison.Get(s.t.Context(), entry.ID)
		require.NoError(s.t, err)
	}
	require.Len(s.t, details, len(entries), "a message is there twice")
	return details
}

func TestStockRouterRunsTheChain(t *testing.T) {
	eachStockPubSub(t, func(t *testing.T, ps *stockPubSub) {
		s := newStockShop(t, ps)
		s.publish(s.paid, "twice", "flaky", "hopeless", "twice", "invalid", "panics", "last")
		s.run(s.subscriber(), func(msg *message.Message) error {
			switch id := msg.UUID; {
			case id == "hopeless", id == "flaky" && middleware.Attempt(msg.Context()) < 3:
				return errNoCarrier
			case id == "invalid":
				return middleware.Permanent(errNoCarrier)
			case id == "panics":
				panic(errNoCarrier)
			}
			return nil
		})
		s.Await(1, "shipments WHERE id = 'last'")
		s.checkShipped("twice", "flaky", "last")

		dead := s.poisoned()
		require.Len(t, dead, 3)
		for id, attempts := range map[string]int{"hopeless": 3, "invalid": 1, "panics": 3} {
			require.Contains(t, dead, id)
			assert.Equal(t, []string{stockHandler, s.paid, `"` + id + `"`}, []string{dead[id].Handler, dead[id].Topic, string(dead[id].Message.Payload)})
			assert.Contains(t, dead[id].Error, errNoCarrier.Error())
			require.Len(t, dead[id].Attempts, attempts, id)
		}
		assert.Contains(t, dead["panics"].Attempts[0].Stack, "stock_router_test.go")
	})
}

func TestStockRouterPoisonsToATopicButNotAtAStop(t *testing.T) {
	eachStockPubSub(t, func(t *testing.T, ps *stockPubSub) {
		s := newStockShop(t, ps)
		s.sink, s.retry.Attempts = middleware.PoisonTopic(s.publisher(), s.dead), 1
		s.publish(s.paid, "interrupted", "hopeless", "last")
		running := make(chan struct{})
		started := sync.OnceFunc(func() { close(running) })
		stop := s.run(s.subscriber(), func(msg *message.Message) error {
			started()
			<-msg.Context().Done()
			return errNoCarrier
		})
		testenv.Receive(t, running)
		stop()

		s.run(s.subscriber(), func(msg *message.Message) error {
			if msg.UUID == "hopeless" {
				return errNoCarrier
			}
			return nil
		})
		s.Await(1, "shipments WHERE id = 'last'")
		s.checkShipped("interrupted", "last")

		dead := s.collect(s.dead)
		require.Len(t, dead, 1)
		meta := dead[0].Metadata
		assert.Equal(t, []string{"hopeless", s.paid, stockHandler, errNoCarrier.Error()},
			[]string{dead[0].UUID, meta["topic_poisoned"], meta["handler_poisoned"], meta["reason_poisoned"]})
		var attempts []poison.Attempt
		require.NoError(t, json.Unmarshal([]byte(meta["attempts_poisoned"]), &attempts))
		assert.Len(t, attempts, 1)
	})
}

func TestStockRouterRetriesLaterAndReplays(t *testing.T) {
	eachStockPubSub(t, func(t *testing.T, ps *stockPubSub) {
		s := newStockShop(t, ps)
		queue, err := middleware.NewQueue(s.Store, s.subscriber(), middleware.QueueConfig{Service: stockService, Handler: stockHandler, Topic: s.paid})
		require.NoError(t, err)
		box, err := outbox.New(t.Context(), s.Store, outbox.Config{Service: stockService})
		require.NoError(t, err)
		s.retry.Deferrer, s.retry.Later, s.confirm = queue, []time.Duration{time.Second}, middleware.ConfirmConfig{Outbox: box}

		var cured atomic.Bool
		s.publish(s.paid, "twice", "twice", "slow", "replayed")
		s.run(queue, func(msg *message.Message) error {
			if msg.UUID == "slow" && middleware.Attempt(msg.Context()) < 4 || msg.UUID == "replayed" && !cured.Load() {
				return errNoCarrier
			}
			return nil
		})
		s.Stored().Poison().Await(1)
		entry := s.poisoned()["replayed"]
		require.NotNil(t, entry)
		assert.Len(t, entry.Attempts, 4, "three in place and one later")
		cured.Store(true)
		require.NoError(t, s.poison.Replay(t.Context(), entry.ID))
		s.Await(3, "shipments")

		transport := backends.Wrap(s.publisher(), nil)
		s.Go(func(ctx context.Context) error { return box.Forward(ctx, transport, outbox.ForwardConfig{}) })
		s.Stored().Queued().Await(0)
		s.checkShipped("slow", "replayed", "twice")
	})
}
