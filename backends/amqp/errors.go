package amqp

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rabbitmq/amqp091-go"

	"github.com/millrace-go/millrace/backends"
)

var errClosed = errors.New("amqp: the backend is closed")

// refused keeps only the text of its cause, so that the answer is not taken for an objection a second time.
func refused(cause error) error {
	return fmt.Errorf("%w: %s", backends.ErrRefused, cause.Error())
}

// hasCode reports whether the broker itself answered with one of the reply codes.
func hasCode(err error, codes ...int) bool {
	reply, ok := errors.AsType[*amqp091.Error](err)
	return ok && reply.Server && slices.Contains(codes, reply.Code)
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
