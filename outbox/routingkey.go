package outbox

import "github.com/millrace-go/millrace/internal/envelope"

// RoutingKey sends the message with this AMQP routing key, in place of its topic's. The transport refuses
// a key that is a pattern or longer than 255 bytes. An empty key means the topic's.
// The SQL transport does not route by the key: it gives the message to every handler of the topic.
func RoutingKey(key string) Option { return Metadata(envelope.RoutingKey, key) }
