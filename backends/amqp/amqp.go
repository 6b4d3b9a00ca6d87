// Package amqp is Millrace's transport for RabbitMQ.
//
// It delivers at least once. A send succeeds only when the broker has routed the message and
// confirmed it. By default a topic is a durable fanout exchange of the same name, and a
// subscription is a quorum queue bound to it. Messages have watermill-amqp's wire format, so stock
// publishers and subscribers interoperate.
//
// A [Backend] connects when it is first used, reconnects by itself, and puts back the queues,
// exchanges and bindings of its subscriptions when they go missing. Its Subscribe reads the queue "group/topic".
//
// An ordered subscription has a connection of its own. Only closing that gives messages back in
// order, so a nack makes all its unacknowledged messages come again.
//
// # Wire format
//
// The payload is the body, and the metadata are string headers. The id is in the header _watermill_message_uuid and in message_id.
// The metadata content_type, correlation_id and millrace_published_at also set their AMQP properties.
//
//   - A header that is not a string arrives as text, or as JSON if it is an array or a table.
//   - The rest of a delivery arrives in the metadata, as millrace_amqp_ and one of routing_key, exchange, reply_to, type, app_id,
//     user_id, content_encoding, priority, expiration and delivery_mode. So do message_id, content_type, correlation_id and timestamp,
//     if a header gave another value. These keys do not affect a send. If passed on, they arrive with the prefix millrace_earlier_amqp_.
//   - The keys CC, BCC, springBatchFormat and _watermill_message_uuid travel with the prefix millrace_header_, and arrive without it.
//   - The broker's own headers, such as x-death, are read and never sent.
//   - A message is refused if it has a key over 255 bytes, over 8,000 keys, or metadata that nearly fills a frame.
//   - Foreign headers that are too deep, too many or too large arrive, as far as they fit, in millrace_unreadable_headers.
package amqp

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/mask"
)

const (
	callTimeout  = 5 * time.Second  // for one declaration or question
	sendTimeout  = 30 * time.Second // for a send whose context has no deadline
	closeTimeout = time.Second      // for closing one channel or connection
)

// Backend is a RabbitMQ transport. It is safe for concurrent use.
type Backend struct {
	*backends.Core
	topology
	cfg Config
	// The broker stops reading from a publishing connection under an alarm, so acks need another.
	publishing, consuming *link
	preferredURL          atomic.Int64 // the index of the one that worked last
	outage                atomic.Int32 // its stage
}

var (
	_ backends.Manager          = (*Backend)(nil)
	_ backends.DeadLetterSource = (*Backend)(nil)
)

// New checks cfg and returns a backend. It does not connect, so it works while the broker is down.
func New(cfg Config) (*Backend, error) {
	cfg.Logger = mask.Logger(cfg.Logger)
	cfg.MaxPayload = cmp.Or(cfg.MaxPayload, envelope.DefaultMaxPayload)
	cfg.QueueType = cmp.Or(cfg.QueueType, quorum)
	if err := cfg.check(); err != nil {
		return nil, fmt.Errorf("amqp: %w", err)
	}
	b := &Backend{cfg: cfg}
	b.queues, b.exchanges, b.binding = map[string]*remembered{}, map[string]bool{}, semaphore.NewWeighted(1)
	b.publishing, b.consuming = b.link("publishing"), b.link("consuming")
	b.Core = backends.NewCore(b, backends.Driver{
		Name: "amqp", Group: cfg.Group, Logger: cfg.Logger, SendTimeout: sendTimeout,
		Declare: b.declare, Redeclare: b.redeclare, Send: b.send, Consumer: b.consumer, Ping: b.ping, Close: b.close,
	})
	return b, nil
}

// Traits describes RabbitMQ to the code above the backend: see [backends.TraitsOf].
func (b *Backend) Traits() backends.Traits {
	return backends.Traits{System: "rabbitmq", FinalRemove: true}
}

// ping makes a round trip on the publishing connection. It also fails while an alarm blocks that connection.
func (b *Backend) ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	conn, err := b.readyToSend(ctx, anyTopic)
	if err != nil {
		return err
	}
	return conn.call(ctx)
}

func (b *Backend) close() error {
	var links sync.WaitGroup
	links.Go(b.publishing.close)
	b.consuming.close()
	links.Wait()
	return nil
}
