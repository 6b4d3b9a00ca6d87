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
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const topic = "order.paid"

// shop is one instance of a service with an outbox.
type shop struct {
	*teststore.Instance
	t    *testing.T
	box  *outbox.Outbox
	dead *poison.Store
}

func eachShop(t *testing.T, test func(t *testing.T, s *shop)) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) { test(t, newShop(t, in)) })
}

func newShop(t *testing.T, in *teststore.Instance) *shop {
	box, err := outbox.New(t.Context(), in.Store, outbox.Config{Service: "shop", FirstCheck: time.Hour})
	require.NoError(t, err)
	dead, err := poison.New(in.Store, "shop")
	require.NoError(t, err)
	return &shop{Instance: in, t: t, box: box, dead: dead}
}

func msg(id string, opts ...outbox.Option) *message.Message {
	return outbox.NewMessage([]byte("payload of "+id), append(opts, outbox.ID(id))...)
}

// publish commits messages in a business transaction.
func (s *shop) publish(messages ...*message.Message) {
	s.t.Helper()
	tx := s.Begin()
	require.NoError(s.t, s.box.Add(s.t.Context(), tx, topic, messages...))
	require.NoError(s.t, tx.Commit())
}

// noExpiry is a lease that outlasts any move of the clock.
const noExpiry = 100 * 365 * 24 * time.Hour

func (s *shop) forward(to outbox.Sender, cfg outbox.ForwardConfig) (stop func()) {
	cfg.Lease = noExpiry
	return s.Go(func(ctx context.Context) error { return s.box.Forward(ctx, to, cfg) })
}

// forwarding starts a forwarder whose transport takes everything.
func (s *shop) forwarding() *transport {
	to := &transport{}
	s.forward(to, outbox.ForwardConfig{})
	return to
}

// sent waits until only that many rows are left, and returns the ids that the transport took.
func (s *shop) sent(to *transport, left int) []string {
	s.t.Helper()
	s.Await(left, "millrace_queue")
	return to.ids()
}

// onlyPoison waits for the one open entry.
func (s *shop) onlyPoison() *poison.Detail {
	s.t.Helper()
	var entries []poison.Entry
	testenv.Eventually(s.t, "poison", func() bool {
		var err error
		entries, err = s.dead.List(s.t.Context(), poison.Filter{})
		require.NoError(s.t, err)
		return len(entries) > 0
	})
	require.Len(s.t, entries, 1)
	d, err := s.dead.Get(s.t.Context(), entries[0].ID)
	require.NoError(s.t, err)
	return d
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
