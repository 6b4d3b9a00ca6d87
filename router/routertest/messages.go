package routertest

import (
	"context"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
)

// Deliver gives the topic's handlers a message, as if another service had published it, and runs
// until idle. To deliver a payload that does not decode, use a Topic[[]byte] of the same name.
func Deliver[T any](h *Harness, topic router.Topic[T], value T, opts ...outbox.Option) {
	h.t.Helper()
	h.RunUntilIdle()
	if !slices.Contains(h.topics, topic.Name()) {
		h.failf("no handler takes topic %q; those that have one are %q. Register handlers on the harness's Router first", topic.Name(), h.topics)
	}
	if events := topic.Describe().CloudEvents; events != nil && events.Source == "" { // a service that only handles them has none
		topic = topic.WithCloudEvents(router.CloudEvents{Source: "/routertest", Type: events.Type, Structured: events.Structured})
	}
	msg, err := topic.Message(value, opts...)
	h.check(err)
	if envelope.AsksToWait(msg.Metadata) {
		h.failf("Deliver takes no delay, which is the publisher's business: call Advance first")
	}
	h.check(envelope.FixDeadline(msg.Metadata, h.db.Time))
	h.seal(topic.Name(), msg)
	h.transport.carry(carried{topic: topic.Name(), msg: envelope.Stamp(context.Background(), msg), cause: delivered})
	h.RunUntilIdle()
}

// Published returns what the service has sent on a topic so far, oldest first. It leaves out what was
// rolled back, what still waits in the outbox, and what came by [Deliver].
func Published[T any](h *Harness, topic router.Topic[T]) []T {
	h.t.Helper()
	h.RunUntilIdle()
	var values []T
	log, _ := h.transport.state()
	for _, c := range log {
		if c.cause == published && c.topic == topic.Name() && (topic.Event() == "" || topic.Event() == c.msg.Metadata[envelope.Tag]) {
			value, err := topic.Decode(h.unsealed(c.topic, c.msg))
			h.check(err)
			values = append(values, value)
		}
	}
	return values
}

// RequirePublished fails the test unless [Published] returns exactly these values, in any order.
// With no values it requires that nothing was published.
func RequirePublished[T any](h *Harness, topic router.Topic[T], want ...T) {
	h.t.Helper()
	extra := Published(h, topic)
	var missing []T
	for _, value := range want {
		// Compare what a handler would see: encoding drops such things as a time's monotonic reading.
		msg, err := topic.Message(value)
		h.check(err)
		value, err = topic.Decode(msg)
		h.check(err)
		if i := slices.IndexFunc(extra, func(got T) bool { return reflect.DeepEqual(got, value) }); i >= 0 {
			extra = slices.Delete(extra, i, i+1)
		} else {
			missing = append(missing, value)
		}
	}
	if len(missing)+len(extra) > 0 {
		h.failf("the messages published on %s differ:\n  missing:    %s\n  unexpected: %s", topic.Name(), show(missing), show(extra))
	}
}

// RequirePoison fails the test unless the handler has an open poison entry whose error contains
// the text. It returns the oldest, which Router.Poison can replay.
func (h *Harness) RequirePoison(handler, text string) poison.Entry {
	h.t.Helper()
	entries := h.poison()
	i := slices.IndexFunc(entries, func(e poison.Entry) bool {
		return e.Handler == h.storedName(handler) && strings.Contains(e.Error, text)
	})
	if i < 0 {
		h.failf("handler %q has no poison whose error contains %q", handler, text)
	}
	return entries[i]
}

// RequireNoPoison fails the test if any poison entry is open.
func (h *Harness) RequireNoPoison() {
	h.t.Helper()
	if len(h.poison()) > 0 {
		h.failf("there should be no poison")
	}
}

func (h *Harness) poison() []poison.Entry {
	h.t.Helper()
	h.RunUntilIdle()
	entries, err := h.Router.Poison().List(context.Background(), poison.Filter{Limit: math.MaxInt32})
	h.check(err)
	return entries
}
