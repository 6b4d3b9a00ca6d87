//go:build integration

package drain_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	wsql "github.com/ThreeDotsLabs/watermill-sql/v3/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/components/forwarder"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/outbox/drain"
	"github.com/millrace-go/millrace/router"
)

const (
	stockTopic = "forwarder_topic"
	table      = "watermill_" + stockTopic
	payload    = "1.10 \x00\xff"
	batchSize  = 10
)

var paid = router.NewTopic[[]byte]("order.paid")

// A move is a service that has both a stock forwarder's tables and an outbox.
type move struct {
	*teststore.Instance
	t      *testing.T
	r      *router.Router
	cfg    drain.Config
	reader *wsql.Subscriber
}

// eachMove leaves SQLite out, because watermill-sql has no adapters for it.
func eachMove(t *testing.T, test func(t *testing.T, s *move)) {
	t.Parallel()
	for _, driver := range []string{"mysql", "postgres"} {
		t.Run(driver, func(t *testing.T) { test(t, newMove(t, driver)) })
	}
}

func newMove(t *testing.T, driver string) *move {
	t.Parallel()
	s := &move{Instance: teststore.Open(t, testenv.NewDatabase(t, driver), 0), t: t}
	s.cfg = drain.Config{Schema: wsql.DefaultMySQLSchema{SubscribeBatchSize: batchSize}, Offsets: wsql.DefaultMySQLOffsetsAdapter{}}
	if driver == "postgres" {
		s.cfg = drain.Config{Schema: wsql.DefaultPostgreSQLSchema{SubscribeBatchSize: batchSize}, Offsets: wsql.DefaultPostgreSQLOffsetsAdapter{}}
	}
	var err error
	s.r, err = router.New(t.Context(), router.Config{Service: "shop", Database: router.DatabaseConfig{Driver: driver}}, s.Pool, router.WithLogger(testenv.Logger(t)))
	require.NoError(t, err)
	s.reader, err = wsql.NewSubscriber(s.Pool, wsql.SubscriberConfig{SchemaAdapter: s.cfg.Schema, OffsetsAdapter: s.cfg.Offsets, PollInterval: 20 * time.Millisecond}, nil)
	require.NoError(t, err)
	require.NoError(t, s.reader.SubscribeInitialize(stockTopic))
	return s
}

func (s *move) writer() *wsql.Publisher {
	writer, err := wsql.NewPublisher(s.Pool, wsql.PublisherConfig{SchemaAdapter: s.cfg.Schema}, nil)
	require.NoError(s.t, err)
	return writer
}

// publish writes to the stock table, as the old release of the service does.
func (s *move) publish(ids ...string) {
	var messages []*message.Message
	for _, id := range ids {
		messages = append(messages, &message.Message{UUID: id, Payload: []byte(payload), Metadata: message.Metadata{"tenant": "é"}})
	}
	require.NoError(s.t, forwarder.NewPublisher(s.writer(), forwarder.PublisherConfig{}).Publish(paid.Name(), messages...))
}

// hide takes a row away until show is called, as if its transaction were slow to commit.
func (s *move) hide(offset int) (show func()) {
	row := table + " WHERE " + table + ".offset = " + strconv.Itoa(offset)
	s.Do("CREATE TABLE slow AS SELECT * FROM " + row)
	s.Do("DELETE FROM " + row)
	return func() { s.Do("INSERT INTO " + table + " SELECT * FROM slow") }
}

func (s *move) drain(ctx context.Context, done func(*message.Message) (bool, error)) (drain.Result, error) {
	cfg := s.cfg
	cfg.Done = func(_ context.Context, _ string, msg *message.Message) (bool, error) { return done(msg) }
	return drain.Run(ctx, s.Pool, s.r.Outbox(), cfg)
}

func never(*message.Message) (bool, error) { return false, nil }

func numbers(n int) (ids []string) {
	for i := range n {
		ids = append(ids, strconv.Itoa(i))
	}
	return ids
}
