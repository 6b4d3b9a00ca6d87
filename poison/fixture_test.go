package poison_test

import (
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/poison"
)

const topic = "order.paid"

// shop is a service with one ordered handler, "stock".
type shop struct {
	*teststore.Instance
	t     *testing.T
	dead  *poison.Store
	stock *queue.Consumer
}

var stockQueue = tables.HandlerQueue("shop", "stock")

func eachShop(t *testing.T, test func(t *testing.T, s *shop)) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		dead, err := poison.New(in.Store, "shop")
		require.NoError(t, err)
		test(t, &shop{in, t, dead, in.Consume(queue.Config{Queue: stockQueue, Ordered: true, Limit: 10})})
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
func (s *shop) add(f poison.Failure) int64 {
	s.t.Helper()
	require.NoError(s.t, s.dead.Add(s.t.Context(), f))
	return s.newest()
}

func (s *shop) newest() int64 {
	s.t.Helper()
	entries, err := s.dead.List(s.t.Context(), poison.Filter{})
	require.NoError(s.t, err)
	require.NotEmpty(s.t, entries)
	return entries[len(entries)-1].ID
}

func (s *shop) get(id int64) *poison.Detail {
	s.t.Helper()
	d, err := s.dead.Get(s.t.Context(), id)
	require.NoError(s.t, err)
	return d
}

// next requires that the handler's next claim is exactly this message.
func (s *shop) next(id string) *queue.Delivery {
	s.t.Helper()
	claimed := s.Next(s.stock, 1)
	require.Equal(s.t, []string{id}, teststore.IDs(claimed))
	return claimed[0]
}

// jam queues "KEY first" and "KEY second", poisons the first, and returns its entry's id.
func (s *shop) jam(key string, skip bool) int64 {
	s.t.Helper()
	s.Enqueue(tables.NewRow(stockQueue, topic, keyed(key+" first", key)), tables.NewRow(stockQueue, topic, keyed(key+" second", key)))
	d := s.next(key + " first")
	f := failure(d.Message)
	f.SkipPoison = skip
	require.NoError(s.t, s.dead.Add(queue.With(s.t.Context(), d), f))
	return s.newest()
}

// requireOthersFlow requires that a new message is the only one that can be claimed.
func (s *shop) requireOthersFlow() {
	s.t.Helper()
	s.Enqueue(tables.NewRow(stockQueue, topic, keyed("unrelated", "")))
	s.next("unrelated").Ack()
}

func (s *shop) recorded(id, outcome string) bool {
	return s.Count("millrace_inbox WHERE service = 'shop' AND handler = 'stock' AND topic = $1 AND msg_id = $2 AND outcome = $3", topic, []byte(id), outcome) == 1
}
