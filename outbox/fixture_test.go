package outbox_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/testenv/testshop"
	"github.com/millrace-go/millrace/outbox"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const topic = "order.paid"

type shop = testshop.Bare

var eachShop = testshop.EachBare

func msg(id string, opts ...outbox.Option) *message.Message {
	return outbox.NewMessage([]byte("payload of "+id), append(opts, outbox.ID(id))...)
}

// publish commits messages in a business transaction.
func publish(s *shop, messages ...*message.Message) {
	s.T.Helper()
	tx := s.Begin()
	require.NoError(s.T, s.Outbox.Add(s.T.Context(), tx, topic, messages...))
	require.NoError(s.T, tx.Commit())
}

// noExpiry is a lease that outlasts any move of the clock.
const noExpiry = 100 * 365 * 24 * time.Hour

func forward(s *shop, to outbox.Sender, cfg outbox.ForwardConfig) (stop func()) {
	cfg.Lease = noExpiry
	return s.Go(func(ctx context.Context) error { return s.Outbox.Forward(ctx, to, cfg) })
}

// forwarding starts a forwarder whose transport takes everything.
func forwarding(s *shop) *transport {
	to := &transport{}
	forward(s, to, outbox.ForwardConfig{})
	return to
}

// sentIDs waits until only that many rows are left, and returns the ids that the transport took.
func sentIDs(s *shop, to *transport, left int) []string {
	s.T.Helper()
	s.Stored().Queued().Await(left)
	return to.ids()
}

// transport is a Sender that records what it takes.
type transport struct {
	// answer, if set, decides on each message, one call at a time.
	answer func(*message.Message) error

	mu    sync.Mutex
	taken []*message.Message
}

func (to *transport) Send(_ context.Context, batch []backends.Outgoing) []error {
	to.mu.Lock()
	defer to.mu.Unlock()
	answers := make([]error, len(batch))
	// Backwards, because a transport promises no order within a batch.
	for i, out := range slices.Backward(batch) {
		if to.answer != nil {
			answers[i] = to.answer(out.Message)
		}
		if answers[i] == nil {
			to.taken = append(to.taken, out.Message)
		}
	}
	return answers
}

func (to *transport) messages() []*message.Message {
	to.mu.Lock()
	defer to.mu.Unlock()
	return slices.Clone(to.taken)
}

func (to *transport) ids() (ids []string) {
	for _, m := range to.messages() {
		ids = append(ids, m.UUID)
	}
	return ids
}
