package router

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"os"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/amqp"
)

func newAMQP(cfg Config, log *slog.Logger) (backends.Backend, error) {
	tlsConfig, err := cfg.Transport.TLS.load()
	if err != nil {
		return nil, err
	}
	c := amqp.Config{
		URLs:       cfg.Transport.nodes(),
		TLS:        tlsConfig,
		Group:      cfg.Service,
		QueueType:  cfg.Transport.QueueType,
		Topics:     map[string]amqp.Topic{},
		Queues:     map[string]amqp.Queue{},
		MaxPayload: int(cfg.Limits.Payload),
		Logger:     log,
	}
	for name, topic := range cfg.Topics {
		c.Topics[name] = topic.onAMQP()
	}
	for name, handler := range cfg.Handlers {
		c.Queues[name] = amqp.Queue(handler.Queue)
	}
	backend, err := amqp.New(c)
	if err != nil {
		return nil, err
	}
	return backend, nil
}

func (t TopicConfig) onAMQP() amqp.Topic {
	return amqp.Topic{Exchange: t.Exchange, ExchangeType: t.ExchangeType, RoutingKey: t.RoutingKey, Existing: t.Existing}
}

func topicOnAMQP(t amqp.Topic) TopicConfig {
	return TopicConfig{Exchange: t.Exchange, ExchangeType: t.ExchangeType, RoutingKey: t.RoutingKey, Existing: t.Existing}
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
