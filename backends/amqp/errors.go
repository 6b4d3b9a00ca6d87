package amqp

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/rabbitmq/amqp091-go"

	"github.com/millrace-go/millrace/backends"
)

// hasCode reports whether the broker itself answered with one of the reply codes.
// A refusal does not count, so that it is not taken for an objection a second time.
func hasCode(err error, codes ...int) bool {
	reply, ok := errors.AsType[*amqp091.Error](err)
	return ok && reply.Server && slices.Contains(codes, reply.Code) && !errors.Is(err, backends.ErrRefused)
}

// isObjection reports whether the broker objects to what it was sent, rather than to the user, or being in trouble.
func isObjection(err error) bool {
	return !isDenial(err) && hasCode(err, amqp091.AccessRefused, amqp091.PreconditionFailed, amqp091.ResourceLocked,
		amqp091.ContentTooLarge, amqp091.FrameError, amqp091.SyntaxError)
}

// isMissing reports whether a queue or exchange does not exist. It reads the text, because the
// broker uses the same code for a queue whose node is down.
func isMissing(err error) bool {
	return hasCode(err, amqp091.NotFound) && strings.Contains(err.Error(), "NOT_FOUND - no ")
}

// The broker also uses this code for an internal exchange and for a reserved name. The end of its
// text says "refused for user", but is cut off when the names are long.
var deniedText = regexp.MustCompile(`ACCESS_REFUSED - (\w+ )?access to `)

// isDenial reports whether the broker refused because the user lacks a permission or its token has expired.
func isDenial(err error) bool {
	return hasCode(err, amqp091.AccessRefused) && deniedText.MatchString(err.Error())
}

// denied says what to grant, because RabbitMQ 3 does not name the missing permission.
// It keeps only the text of its cause, so that this is said once.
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
