package amqp

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/rabbitmq/amqp091-go"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
)

const (
	quorum, classic         = "quorum", "classic"
	rejectPublish, dropHead = "reject-publish", "drop-head"

	maxShortString = 255 // AMQP's limit on names, keys and most properties
)

// Config describes the broker and the topology. Only URLs is required.
type Config struct {
	// URLs are the nodes of one cluster, as amqp:// or amqps:// URLs. They are tried one after another.
	URLs []string
	// TLS adjusts amqps:// connections. Default: the system's roots and no client certificate.
	TLS *tls.Config
	// Group is the consumer group of [Backend.Subscribe], which needs it. It also labels the connections.
	Group string
	// QueueType is "quorum" or "classic". Default "quorum".
	QueueType string
	// Topics adjusts exchanges, by topic name.
	Topics map[string]Topic
	// Queues adjusts queues, by handler name. For [Backend.Subscribe] that is the topic's name.
	Queues map[string]Queue
	// MaxPayload bounds what a compressed payload may unpack to, in bytes. Default 4 MiB.
	MaxPayload int
	// Logger reports outages. Default [slog.Default].
	Logger *slog.Logger
}

// Topic maps a topic onto an exchange.
type Topic struct {
	// Exchange receives the topic's messages. Default: the topic's name.
	Exchange string
	// ExchangeType is "fanout", "direct" or "topic". Default "fanout".
	ExchangeType string
	// RoutingKey is used to bind, and to publish a message that has no key of its own. A pattern
	// such as "order.*" can only bind. Default: none.
	RoutingKey string
	// Existing says that someone else owns the exchange, so it is not declared.
	Existing bool
}

// Queue adjusts a subscription's queue. What the broker drops because of it goes to [Backend.DeadLetters].
type Queue struct {
	// Name is the queue's name. Default "service/handler", or "service/handler/ordered".
	Name string
	// Existing says that someone else owns the queue, so it is not declared, bound or removed.
	// The fields below must then be zero.
	Existing bool
	// TTL is how long a message may wait in the queue, from 1ms to 3650 days. Default: for ever.
	TTL time.Duration
	// MaxLength bounds the queue. Default: no bound.
	MaxLength int
	// Overflow is what a full queue does: "reject-publish" fails the send with ErrFull, and
	// "drop-head" dead-letters the oldest message. Default "reject-publish".
	Overflow string
	// DeliveryLimit is how often a quorum queue redelivers a message. Default: without end.
	DeliveryLimit int
}

// route returns a topic's settings with the defaults filled in.
func (c Config) route(topic string) Topic {
	route := c.Topics[topic]
	route.Exchange = cmp.Or(route.Exchange, topic)
	route.ExchangeType = cmp.Or(route.ExchangeType, amqp091.ExchangeFanout)
	return route
}

// routeOf returns where one message goes.
func (c Config) routeOf(out backends.Outgoing) (Topic, error) {
	route := c.route(out.Topic)
	route.RoutingKey = cmp.Or(out.Message.Metadata[envelope.RoutingKey], route.RoutingKey)
	// The type of an existing exchange is often left at its default, so it may be a topic exchange.
	hasPatterns := route.ExchangeType == amqp091.ExchangeTopic || route.Existing && route.ExchangeType == amqp091.ExchangeFanout
	switch {
	case len(route.RoutingKey) > maxShortString:
		return route, fmt.Errorf("the routing key has %d bytes and AMQP allows %d", len(route.RoutingKey), maxShortString)
	case hasPatterns && envelope.IsPattern(route.RoutingKey):
		return route, fmt.Errorf("the routing key %q is a pattern, which can only bind a queue: give the message a plain key with outbox.RoutingKey", route.RoutingKey)
	}
	return route, nil
}

func (c Config) check() error {
	if len(c.URLs) == 0 {
		return errors.New("no broker URL is set")
	}
	if c.MaxPayload < 0 {
		return errors.New("MaxPayload is negative")
	}
	for i, url := range c.URLs {
		if err := checkURL(url, c.TLS != nil); err != nil {
			return fmt.Errorf("broker URL %d %w", i+1, err)
		}
	}
	var problems []error
	in := func(section string) Problems {
		return func(key, text string) { problems = append(problems, fmt.Errorf("%s%s %s", section, key, text)) }
	}
	in("").choice("queue_type", &c.QueueType)
	for name := range c.Topics {
		c.route(name).Resolve(name, in(fmt.Sprintf("topic %q: ", name)))
	}
	for name, queue := range c.Queues {
		queue.Resolve(c.QueueType, in(fmt.Sprintf("queue of handler %q: ", name)))
	}
	return errors.Join(problems...)
}

// checkURL never passes on the parser's error, which quotes the password.
func checkURL(url string, hasTLS bool) error {
	uri, err := amqp091.ParseURI(url)
	_, rest, hasAuthority := strings.Cut(url, "://")
	// A bare / ? or # in a password can parse, and leave part of it where a host or path is logged.
	cutShort := strings.IndexAny(rest+"/", "/?#") < strings.LastIndex(rest, "@")
	if err != nil || !hasAuthority || cutShort {
		return errors.New("is not valid: write amqp://user:password@host:port/vhost or amqps://…, " +
			"and percent-encode special characters in the user, password and vhost")
	}
	if cmp.Or(uri.CACertFile, uri.CertFile, uri.KeyFile, uri.ServerName) != "" {
		return errors.New("has TLS settings in its query: move them to the TLS configuration")
	}
	if hasTLS && uri.Scheme != "amqps" {
		return errors.New("would connect in the clear although TLS is configured: start it with amqps://")
	}
	return nil
}
