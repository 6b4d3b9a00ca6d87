//go:build integration

package drain_test

import (
	"context"
	"database/sql"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	wsql "github.com/ThreeDotsLabs/watermill-sql/v3/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/components/forwarder"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/examples/watermill/drain"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/router"
)

const (
	stockTopic = "forwarder_topic"
	table      = "watermill_" + stockTopic
	payload    = "1.10 \x00\xff"
	backlog    = 210 // more than one batch
)

var paid = router.NewTopic[[]byte]("order.paid")

func TestDrainLosesAndDoublesNothing(t *testing.T) {
	t.Run("mysql", func(t *testing.T) {
		testDrain(t, "mysql", wsql.DefaultMySQLSchema{}, wsql.DefaultMySQLOffsetsAdapter{})
	})
	t.Run("postgres", func(t *testing.T) {
		testDrain(t, "postgres", wsql.DefaultPostgreSQLSchema{}, wsql.DefaultPostgreSQLOffsetsAdapter{})
	})
}

func testDrain(t *testing.T, driver string, schema wsql.SchemaAdapter, offsets wsql.OffsetsAdapter) {
	t.Parallel()
	in := teststore.Open(t, testenv.NewDatabase(t, driver), 0)
	r := consume(t, in)
	reader, err := wsql.NewSubscriber(in.Pool, wsql.SubscriberConfig{SchemaAdapter: schema, OffsetsAdapter: offsets, PollInterval: 20 * time.Millisecond}, nil)
	require.NoError(t, err)
	require.NoError(t, reader.SubscribeInitialize(stockTopic))
	writer, err := wsql.NewPublisher(in.Pool, wsql.PublisherConfig{SchemaAdapter: schema}, nil)
	require.NoError(t, err)
	publish := func(ids ...string) {
		var messages []*message.Message
		for _, id := range ids {
			messages = append(messages, &message.Message{UUID: id, Payload: []byte(payload), Metadata: message.Metadata{"tenant": "é"}})
		}
		require.NoError(t, forwarder.NewPublisher(writer, forwarder.PublisherConfig{}).Publish(paid.Name(), messages...))
	}

	// The stock forwarder sends offsets 1 and 3, and only then does 2 appear, as a slow commit's row does.
	publish("sent-1", "late", "sent-3")
	in.Do("CREATE TABLE slow AS SELECT * FROM " + table + " WHERE " + table + ".offset = 2")
	in.Do("DELETE FROM " + table + " WHERE " + table + ".offset = 2")
	stock, err := forwarder.NewForwarder(reader, r.Outbox(), watermill.NopLogger{}, forwarder.Config{})
	require.NoError(t, err)
	stop := in.Go(stock.Run)
	in.Await(1, "watermill_offsets_"+stockTopic+" WHERE offset_acked = 3")
	stop()
	in.Do("INSERT INTO " + table + " SELECT * FROM slow")
	in.Await(2, "effects")

	publish("before-the-inbox")
	require.NoError(t, writer.Publish(stockTopic, message.NewMessage("no-envelope", []byte("[1]")), message.NewMessage("no-topic", []byte("{}"))))
	ids := make([]string, backlog)
	for i := range ids {
		ids[i] = strconv.Itoa(i)
	}
	publish(ids...)

	interruption := errors.New("interrupted")
	d := drain.Drain{DB: in.Pool, Outbox: r.Outbox(), Table: table, Done: func(_ context.Context, _ string, msg *message.Message) (bool, error) {
		if msg.UUID == ids[backlog-1] {
			return false, interruption
		}
		return msg.UUID == "before-the-inbox", nil
	}}
	first, err := d.Run(t.Context())
	require.ErrorIs(t, err, interruption)
	interruption = nil
	second, err := d.Run(t.Context())
	require.NoError(t, err)

	require.Equal(t, 3+backlog, first.Moved+second.Moved)
	require.Equal(t, 1, second.Done)
	require.Len(t, second.Bad, 2)
	require.Equal(t, 3, in.Count(table), "what was not moved is still there")
	in.Await(0, "millrace_queue")
	require.Equal(t, 1, in.Count("effects WHERE id = 'late'"))
	require.Equal(t, 3+backlog, in.Count("effects"))
	require.Equal(t, 3+backlog, in.Count("(SELECT DISTINCT id FROM effects) AS ids"))
}

// consume runs a consumer with an inbox, which records the messages that arrive unchanged.
func consume(t *testing.T, in *teststore.Instance) *router.Router {
	in.Do("CREATE TABLE effects (id VARCHAR(50) NOT NULL)")
	r, err := router.New(t.Context(), router.Config{Service: "shop", Database: router.DatabaseConfig{Driver: in.Driver}}, in.Pool, router.WithLogger(testenv.Logger(t)))
	require.NoError(t, err)
	paid.Handle(r, "shipping", func(ctx context.Context, tx *sql.Tx, got []byte) error {
		msg := router.Message(ctx)
		if string(got) != payload || msg.Metadata["tenant"] != "é" {
			t.Errorf("%s arrived as %q with %v", msg.ID, got, msg.Metadata)
		}
		return in.DB.On(tx).Do(ctx, sqldb.Q("INSERT INTO effects (id) VALUES ($1)", msg.ID))
	})
	in.Go(r.Run)
	testenv.Receive(t, r.Running())
	return r
}
