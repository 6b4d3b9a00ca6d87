package router_test

import (
	"context"
	"database/sql"
	"errors"
	"testing"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/router"
)

// inMemory is a transport of a program's own. It notes the settings that it was given.
func inMemory(kind string, given *backends.Settings) backends.Transport {
	return backends.Transport{Kind: kind, New: func(s backends.Settings) (backends.Backend, error) {
		if *given = s; s.TLS != nil {
			return nil, errors.New("memory has no TLS")
		}
		channel := gochannel.NewGoChannel(gochannel.Config{}, watermill.NopLogger{})
		return backends.Wrap(channel, func(backends.Subscription) (message.Subscriber, error) { return channel, nil }), nil
	}}
}

func TestConfigSelectsALinkedTransport(t *testing.T) {
	s := onSQLite(t)
	s.Config.Transport = router.TransportConfig{Kind: "memory", URL: "memory://a", URLs: []string{"memory://b"}, Partitions: 3}
	s.Config.Topics = map[string]router.TopicConfig{"paid": {Name: "PAID", Existing: true, Exchange: "ignored"}}
	s.Config.Handlers = map[string]router.HandlerConfig{"ledger": {Group: router.GroupConfig{Name: "books"}}}
	var given, other backends.Settings
	r := s.Router(router.WithTransports(inMemory("other", &other), inMemory("memory", &given)))
	assert.Empty(t, other.URLs)
	assert.Equal(t, []string{"memory://a", "memory://b"}, given.URLs)
	assert.Equal(t, 3, given.Partitions)
	assert.Equal(t, backends.Resource{Name: "PAID", Existing: true}, given.Topics["paid"])
	assert.Equal(t, backends.Resource{Name: "books"}, given.Groups["ledger"])

	got := make(chan event, 1)
	s.Topic.HandleExternal(r, "ledger", func(_ context.Context, e event) error { got <- e; return nil })
	s.Start(r)
	s.Publish(r, 7)
	assert.Equal(t, event{N: 7}, testenv.Receive(t, got))
}

func TestATransportThatIsNotLinkedNamesItsImport(t *testing.T) {
	s := onSQLite(t)
	for _, kind := range []string{"kafka", "rocketmq", "nats", "redis"} {
		s.Config.Transport = router.TransportConfig{Kind: kind, URL: kind + "://127.0.0.1:1"}
		_, err := router.New(t.Context(), s.Config, s.DB)
		assert.ErrorContains(t, err, `import "github.com/millrace-go/millrace/backends/`+kind+`", and pass router.WithTransports(`+kind+`.Transport)`)
	}
}

func TestCheckAsksTheTransportAndReadsNoFile(t *testing.T) {
	cfg := router.Config{Service: "shop", Database: router.DatabaseConfig{Driver: "sqlite"}, Transport: router.TransportConfig{Kind: "memory", URL: "memory://a"}}
	memory := inMemory("memory", new(backends.Settings))
	require.NoError(t, cfg.Check(memory))
	assert.ErrorContains(t, cfg.Check(), "has not linked")
	cfg.Transport.TLS.CA = "absent.pem"
	assert.EqualError(t, cfg.Check(memory), "config: transport: memory has no TLS")
}

// Under another name the handler would start at the end of the topic, and never get what waits under the old one.
func TestRenamingAGroupIsRefusedAndChangingTheBrokerIsNot(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, database testenv.Database) {
		s := newShop(t, database, "sql")
		start := func(kind, group string) *router.Router {
			s.Config.Transport = router.TransportConfig{Kind: kind, URL: kind + "://a"}
			s.Config.Handlers = map[string]router.HandlerConfig{"ledger": {Group: router.GroupConfig{Name: group}}}
			r := s.Router(router.WithTransports(inMemory(kind, new(backends.Settings))))
			s.Topic.Handle(r, "ledger", func(context.Context, *sql.Tx, event) error { return nil })
			return r
		}
		s.Start(start("first", ""))()
		assert.ErrorContains(t, start("first", "books").Run(t.Context()), `through group (default name), and the config asks for first topic (default name) through group "books"`)
		require.NoError(t, s.Router(router.WithTransports(inMemory("first", new(backends.Settings)))).Admin().AbandonTransport(t.Context()))
		s.Start(start("second", "books"))()
		assert.ErrorContains(t, start("second", "").Run(t.Context()), `through group "books", and`)
	})
}
