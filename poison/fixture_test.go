package poison_test

import (
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/testenv/testshop"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/poison"
)

const topic = "order.paid"

// A handler stands in for the shop's one ordered handler, "stock".
type handler struct {
	*testshop.Bare
	stock *queue.Consumer
}

var stockQueue = tables.HandlerQueue("shop", "stock")

func eachHandler(t *testing.T, test func(t *testing.T, s *handler)) {
	testshop.EachBare(t, func(t *testing.T, s *testshop.Bare) {
		test(t, &handler{s, s.Consume(queue.Config{Queue: stockQueue, Ordered: true, Limit: 10})})
	})
}

func keyed(id, key string) *message.Message {
	msg := message.NewMessage(id, []byte("payload of "+id))
	msg.Metadata[envelope.Key] = key
	return msg
}

func failure(msg *message.Message) poison.Failure {
	return poison.Failure{Handler: "stock", Topic: topic, Message: msg, Error: "out of stock"}
}

// add stores a failure and returns its entry's id.
func (s *handler) add(f poison.Failure) int64 {
	s.T.Helper()
	require.NoError(s.T, s.Poison.Add(s.T.Context(), f))
	return s.newest()
}

func (s *handler) newest() int64 {
	s.T.Helper()
	entries, err := s.Poison.List(s.T.Context(), poison.Filter{})
	require.NoError(s.T, err)
	require.NotEmpty(s.T, entries)
	return entries[len(entries)-1].ID
}

func (s *handler) get(id int64) *poison.Detail {
	s.T.Helper()
	d, err := s.Poison.Get(s.T.Context(), id)
	require.NoError(s.T, err)
	return d
}

// next requires that the handler's next claim is exactly this message.
func (s *handler) next(id string) *queue.Delivery {
	s.T.Helper()
	claimed := s.Next(s.stock, 1)
	require.Equal(s.T, []string{id}, teststore.IDs(claimed))
	return claimed[0]
}

// jam queues "KEY first" and "KEY second", poisons the first, and returns its entry's id.
func (s *handler) jam(key string, skip bool) int64 {
	s.T.Helper()
	s.Enqueue(tables.NewRow(stockQueue, topic, keyed(key+" first", key)), tables.NewRow(stockQueue, topic, keyed(key+" second", key)))
	d := s.next(key + " first")
	f := failure(d.Message)
	f.SkipPoison = skip
	require.NoError(s.T, s.Poison.Add(queue.With(s.T.Context(), d), f))
	return s.newest()
}

// requireOthersFlow requires that a new message is the only one that can be claimed.
func (s *handler) requireOthersFlow() {
	s.T.Helper()
	s.Enqueue(tables.NewRow(stockQueue, topic, keyed("unrelated", "")))
	s.next("unrelated").Ack()
}

func (s *handler) recorded(id, outcome string) bool {
	return s.Stored().Recorded().By("shop", "stock").On(topic).WithID(id).As(outcome).Count() == 1
}
