package router

import (
	"crypto/tls"
	"log/slog"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/amqp"
)

func (c Config) newAMQP(tlsConfig *tls.Config, log *slog.Logger) (backends.Backend, error) {
	settings := amqp.Config{
		URLs:       c.Transport.nodes(),
		TLS:        tlsConfig,
		Group:      c.Service,
		QueueType:  c.Transport.QueueType,
		Topics:     map[string]amqp.Topic{},
		Queues:     map[string]amqp.Queue{},
		MaxPayload: int(c.Limits.Payload),
		Logger:     log,
	}
	for name, topic := range c.Topics {
		settings.Topics[name] = topic.onAMQP()
	}
	for name, handler := range c.Handlers {
		settings.Queues[name] = amqp.Queue(handler.Queue)
	}
	backend, err := amqp.New(settings)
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
