//go:build brokers

package kafka

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/router"
)

func TestARouterHandlesACompactedTopicOnlyIfItsConfigSaysSo(t *testing.T) {
	f := newFixture(t)
	f.createTopic("cleanup.policy", "compact")
	database, handled := testenv.NewDatabase(t, "sqlite"), make(chan string, 1)
	run := func(topic router.TopicConfig) (*router.Router, <-chan error) {
		cfg := router.Config{
			Service: f.sub.Service, Database: router.DatabaseConfig{Driver: database.Driver, DSN: database.DSN},
			Transport: router.TransportConfig{Kind: "kafka", URL: f.url}, Topics: map[string]router.TopicConfig{f.sub.Topic: topic},
		}
		db, err := cfg.Database.Open()
		require.NoError(t, err)
		r, err := router.New(t.Context(), cfg, db, router.WithTransports(Transport), router.WithLogger(slog.New(slog.NewTextHandler(f, nil))))
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, errors.Join(r.Close(), db.Close())) })
		router.NewTopic[string](f.sub.Topic).Handle(r, "ledger", func(_ context.Context, _ *sql.Tx, text string) error {
			handled <- text
			return nil
		})
		ended := make(chan error, 1)
		go func() { ended <- r.Run(t.Context()) }()
		return r, ended
	}
	_, ended := run(router.TopicConfig{})
	require.ErrorContains(t, testenv.Receive(t, ended), "topics.NAME.compacted")

	r, _ := run(router.TopicConfig{Compacted: true})
	select {
	case <-r.Running():
	case <-testenv.Patience(t).Done():
		require.FailNow(t, "the router does not start")
	}
	require.NoError(t, f.raw.ProduceSync(f.Context(), &kgo.Record{Topic: f.sub.Topic, Key: []byte("k"), Value: []byte(`"last"`)}).FirstErr())
	require.Equal(t, "last", testenv.Receive(t, handled))
}
