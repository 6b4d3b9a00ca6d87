package router

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"os"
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
	if err != nil || c.Transport.Kind == kindSQL {
		return err
	}
	var unread *tls.Config // the files may be on another machine
	if c.Transport.TLS != (TLSConfig{}) {
		unread = &tls.Config{}
	}
	backend, err := c.newBroker(transports, unread, nil, slog.New(slog.DiscardHandler))
	if err != nil {
		return fmt.Errorf("config: transport: %w", err)
	}
	return backend.Close()
}

// isLinked reports whether a kind of transport comes from [WithTransports].
func isLinked(kind string) bool { return kind != kindSQL && kind != kindAMQP }

// newBroker hands the config to the backend of its kind, which checks it and does not connect.
func (c Config) newBroker(transports []backends.Transport, tlsConfig *tls.Config, memory backends.Memory, log *slog.Logger) (backends.Backend, error) {
	t := c.Transport
	if t.Kind == kindAMQP {
		return c.newAMQP(tlsConfig, log)
	}
	i := slices.IndexFunc(transports, func(linked backends.Transport) bool { return linked.Kind == t.Kind && linked.New != nil })
	if i < 0 {
		return nil, notLinked(t.Kind)
	}
	s := backends.Settings{
		URLs: t.nodes(), TLS: tlsConfig, Service: c.Service, Partitions: t.Partitions, Replicas: t.Replicas,
		Topics: map[string]backends.Resource{}, Groups: map[string]backends.Resource{},
		MaxPayload: int(c.Limits.Payload), Lease: c.Lease, Logger: log, Memory: memory,
	}
	for name, topic := range c.Topics {
		s.Topics[name] = backends.Resource{Name: topic.Name, Existing: topic.Existing, Compacted: topic.Compacted}
	}
	for name, handler := range c.Handlers {
		s.Groups[name] = backends.Resource{Name: handler.Group.Name, Existing: handler.Group.Existing}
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

// load reads the PEM files. It returns nil when nothing is set.
func (c TLSConfig) load() (*tls.Config, error) {
	if c == (TLSConfig{}) {
		return nil, nil //nolint:nilnil // nil is the default configuration
	}
	loaded := &tls.Config{ServerName: c.ServerName, MinVersion: tls.VersionTLS12}
	if c.CA != "" {
		pem, err := os.ReadFile(c.CA)
		if err != nil {
			return nil, fmt.Errorf("transport.tls.ca: %w", err)
		}
		loaded.RootCAs = x509.NewCertPool()
		if !loaded.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("transport.tls.ca: %s holds no PEM certificate", c.CA)
		}
	}
	if c.Cert != "" {
		pair, err := tls.LoadX509KeyPair(c.Cert, c.Key)
		if err != nil {
			return nil, fmt.Errorf("transport.tls: cert %s with key %s: %w", c.Cert, c.Key, err)
		}
		loaded.Certificates = []tls.Certificate{pair}
	}
	return loaded, nil
}
