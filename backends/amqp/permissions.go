package amqp

import (
	"fmt"
	"regexp"

	"github.com/rabbitmq/amqp091-go"

	"github.com/millrace-go/millrace/backends"
)

// The broker also uses this code for an internal exchange and for a reserved name. The end of its
// text says "refused for user", but is cut off when the names are long.
var deniedText = regexp.MustCompile(`ACCESS_REFUSED - (\w+ )?access to `)

// isDenial reports whether the broker refused because the user lacks a permission or its token has expired.
func isDenial(err error) bool {
	return hasCode(err, amqp091.AccessRefused) && deniedText.MatchString(err.Error())
}

// denied says what to grant, because RabbitMQ 3 does not name the missing permission.
// Like [refused], it keeps only the text of its cause.
func denied(cause error, grant string) error {
	return fmt.Errorf("%w: grant %s, or restart with a new token if it has expired: %s", backends.ErrDenied, grant, cause.Error())
}

func (t Topic) publishGrant(cause error) error {
	grant := fmt.Sprintf("write on exchange %q", t.Exchange)
	if t.RoutingKey != "" {
		grant += fmt.Sprintf(" (with topic permissions, also on routing key %q)", t.RoutingKey)
	}
	return denied(cause, grant)
}

func (q queue) declareGrant(cause error) error {
	onExchange := "configure and read"
	if q.route.Existing {
		onExchange = "read"
	}
	return denied(cause, fmt.Sprintf("configure, write and read on %q and %q, and %s on exchange %q (a queue that is marked existing needs only read)",
		q.Name, deadLetterName(q.sub.Service), onExchange, q.route.Exchange))
}

// byRoute groups parcels by exchange and routing key, which is what a permission depends on.
func byRoute(parcels []*parcel) map[Topic][]*parcel {
	groups := map[Topic][]*parcel{}
	for _, p := range parcels {
		groups[p.route] = append(groups[p.route], p)
	}
	return groups
}
