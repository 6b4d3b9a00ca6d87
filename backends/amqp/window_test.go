//go:build integration

package amqp_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends/amqp"
	"github.com/millrace-go/millrace/internal/testenv"
)

const (
	largeSize   = 32 << 10
	largeAtOnce = 4
)

// sized returns a consumer of a queue that holds small messages, then large ones, then small ones again.
func (f *fixture) sized(small, large, smallAgain int) (ids []string, messages <-chan *message.Message) {
	f.sub.Prefetch, f.sub.PrefetchBytes = 32, largeAtOnce*largeSize
	b, ids := f.open(amqp.Config{}), numbers(small+large+smallAgain)
	f.declare(b, f.sub)
	batch := f.batch(ids...)
	for _, out := range batch[small:][:large] {
		out.Message.Payload = make([]byte, largeSize)
	}
	require.NoError(f, errors.Join(b.Send(f.Context(), batch)...))
	return ids, f.consume(b, f.sub)
}

// Promise: Any number of instances.
func TestHeldBytesFollowTheBound(t *testing.T) {
	for name, ordered := range map[string]bool{"unordered": false, "ordered": true} {
		t.Run(name, func(t *testing.T) {
			eachQueueType(t, func(f *fixture) {
				f.sub.Ordered = ordered
				const small, large = 20, 60
				ids, messages := f.sized(small, large, 300)
				var arrived []string
				seen := map[string]bool{}
				for len(arrived) < len(ids)-32 {
					msg := testenv.Receive(f, messages)
					// Everything in the channel is large here. Two receivers can overlap, and each may pass the bound by one.
					if n := len(arrived); n > small+32 && n < small+large-2*largeAtOnce-2 || len(msg.Payload) == largeSize && ordered && n < small+large-32 {
						assert.LessOrEqual(f, len(messages), 2*(largeAtOnce+1), "at message %d", n)
					}
					if !seen[msg.UUID] {
						seen[msg.UUID], arrived = true, append(arrived, msg.UUID)
					}
					msg.Ack()
				}
				if ordered {
					require.Equal(f, ids[:len(arrived)], arrived)
				}
				// The window has grown back, or these would not come without an ack.
				for missing := slices.DeleteFunc(ids, func(id string) bool { return seen[id] }); len(missing) > 0; {
					msg := testenv.Receive(f, messages)
					if missing = slices.DeleteFunc(missing, func(id string) bool { return id == msg.UUID }); seen[msg.UUID] {
						msg.Ack()
					}
				}
			})
		})
	}
}

// It runs several times, because closing the channel of one window can race with cancelling its consumer.
func TestAChangeOfWindowWaitsForNoMessage(t *testing.T) {
	t.Parallel()
	for _, round := range numbers(10) {
		t.Run(round, func(t *testing.T) {
			eachQueueType(t, func(f *fixture) {
				ids, messages := f.sized(20, 40, 0)
				slow := testenv.Receive(f, messages)
				f.await(messages, ids[1:]...)
				require.NoError(f, slow.Context().Err(), "its channel is still open")
			})
		})
	}
}
