package router

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/millrace-go/millrace/backends"
)

// WithTransports lets transport.kind name further brokers, such as kafka.Transport or rocketmq.Transport.
// SQL and AMQP are built in. A program links the client of another broker only if it passes that transport here.
func WithTransports(transports ...backends.Transport) Option {
	return func(r *Router) { r.linked = append(r.linked, transports...) }
}

// Check returns what [New] would refuse in the config, if it were given these transports. It opens no file and no connection.
func (c Config) Check(transports ...backends.Transport) error {
	c, err := c.resolve()
	if err != nil || !isLinked(c.Transport.Kind) {
		return err
	}
	var unread *tls.Config // the files may be on another machine
	if c.Transport.TLS != (TLSConfig{}) {
		unread = &tls.Config{}
	}
	backend, err := newLinked(c, transports, unread, slog.New(slog.DiscardHandler))
	if err != nil {
		return fmt.Errorf("config: transport: %w", err)
	}
	return backend.Close()
}

// isLinked reports whether a kind of transport comes from [WithTransports].
func isLinked(kind string) bool { return kind != kindSQL && kind != kindAMQP }

func newLinked(cfg Config, transports []backends.Transport, tlsConfig *tls.Config, log *slog.Logger) (backends.Backend, error) {
	t := cfg.Transport
	i := slices.IndexFunc(transports, func(linked backends.Transport) bool { return linked.Kind == t.Kind && linked.New != nil })
	if i < 0 {
		return nil, notLinked(t.Kind)
	}
	s := backends.Settings{
		URLs: t.nodes(), TLS: tlsConfig, Service: cfg.Service, Partitions: t.Partitions, Replicas: t.Replicas,
		Topics: map[string]backends.Resource{}, Groups: map[string]backends.Resource{},
		MaxPayload: int(cfg.Limits.Payload), Lease: cfg.Lease, Logger: log,
	}
	for name, topic := range cfg.Topics {
		s.Topics[name] = backends.Resource{Name: topic.Name, Existing: topic.Existing}
	}
	for name, handler := range cfg.Handlers {
		s.Groups[name] = backends.Resource(handler.Group)
	}
	return transports[i].New(s)
}

func notLinked(kind string) error {
	const problem = "this program has not linked the kind that transport.kind names"
	if !slices.Contains(transportKinds, kind) {
		return errors.New(problem + ": pass its transport to router.WithTransports")
	}
	return fmt.Errorf(`%s: import "github.com/millrace-go/millrace/backends/%s", and pass router.WithTransports(%[2]s.Transport) to New`, problem, kind)
}
