package outbox_test

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/testshop"
	"github.com/millrace-go/millrace/outbox"
)

var hourly = outbox.Debounce("product-7", time.Hour)

const pastTheWindow = time.Hour + time.Second

func burst(prefix string, n int, opts ...outbox.Option) []*message.Message {
	messages := make([]*message.Message, n)
	for i := range messages {
		messages[i] = msg(prefix+strconv.Itoa(i), opts...)
	}
	return messages
}

// Promise: Debounce.
func TestDebounceSendsTheLatestOfEachWindow(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		to := forwarding(s)
		publish(s, msg("a", hourly), msg("b", hourly))
		s.DB.Advance(40 * time.Minute)
		publish(s, msg("c", hourly), msg("plain"))
		require.Equal(t, []string{"plain"}, sentIDs(s, to, 3))

		s.DB.Advance(21 * time.Minute)
		publish(s, msg("d", hourly))
		require.Equal(t, []string{"plain", "c"}, sentIDs(s, to, 1), "later messages do not make the window longer")
		s.DB.Advance(pastTheWindow)
		require.Equal(t, []string{"plain", "c", "d"}, sentIDs(s, to, 0))

		sent := to.messages()[1]
		require.Equal(t, "payload of c", string(sent.Payload))
		require.Equal(t, "product-7", sent.Metadata[envelope.Key])
		require.Empty(t, sent.Metadata[envelope.Debounce], "a handler that copies metadata would debounce its own message")
	})
}

func TestDebounceKeepsGroupsApart(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		other := testshop.NewBare(t, s.Instance, "other")
		publish(other, msg("service", hourly))
		publish(s, msg("replaced", hourly), msg("key", outbox.Debounce("product-8", time.Hour)), msg("tag", hourly, outbox.Tag("renamed")),
			msg("route", hourly, outbox.RoutingKey("eu")), msg("tenant", hourly, outbox.Tenant("acme")), msg("plain", outbox.Key("product-7")), msg("latest", outbox.Key("shelf-1"), hourly))
		require.NoError(t, s.Outbox.Publish("other.topic", msg("topic", hourly)))
		s.DB.Advance(pastTheWindow)

		to := forwarding(s)
		require.ElementsMatch(t, []string{"key", "tag", "route", "tenant", "plain", "latest", "topic"}, sentIDs(s, to, 1))
		require.Equal(t, "shelf-1", to.messages()[slices.Index(to.ids(), "latest")].Metadata[envelope.Key])
	})
}

func TestAShorterWindowEndsTheOpenOne(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		publish(s, msg("old", hourly), msg("urgent", outbox.Debounce("product-7", time.Millisecond)))
		require.Equal(t, []string{"urgent"}, sentIDs(s, forwarding(s), 0))
	})
}

// Promise: Debounce.
func TestWindowsKeepTheirOrderAfterAnAbsenceAndAFailure(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		var want []string
		for i := range 30 {
			messages := burst(fmt.Sprint(i, "-"), 3, hourly)
			publish(s, messages...)
			s.DB.Advance(pastTheWindow)
			want = append(want, messages[2].UUID)
		}
		var refused atomic.Bool
		to := &transport{answer: func(m *message.Message) error {
			if m.UUID == want[1] && !refused.Swap(true) {
				return errors.New("the broker is away")
			}
			return nil
		}}
		forward(s, to, outbox.ForwardConfig{})
		forward(s, to, outbox.ForwardConfig{})
		require.Equal(t, want, sentIDs(s, to, 0))
	})
}

// Promise: Debounce.
func TestForwardersAgreeOnLargeAndManyWindows(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		publish(s, burst("hot-", 5500, hourly)...) // more than one claim reads
		want := []string{"hot-5499"}
		for round := range 3 {
			var messages []*message.Message
			for key := range 200 {
				messages = append(messages, msg(fmt.Sprint(key, "-", round), outbox.Debounce(strconv.Itoa(key), time.Hour)))
				if round == 2 {
					want = append(want, messages[key].UUID)
				}
			}
			publish(s, messages...)
		}
		for i := range 7 { // and more bytes
			publish(s, outbox.NewMessage(make([]byte, 3<<20), outbox.ID(fmt.Sprint("large-", i)), outbox.Debounce("large", time.Hour)))
		}
		s.DB.Advance(pastTheWindow)
		to := &transport{}
		for range 3 {
			forward(s, to, outbox.ForwardConfig{Batch: 100})
		}
		require.ElementsMatch(t, append(want, "large-6"), sentIDs(s, to, 0))
	})
}

// Promise: Debounce.
func TestASteadyStreamIsSentInOrderAndToItsEnd(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		to := forwarding(s)
		forward(s, to, outbox.ForwardConfig{Batch: 2})
		sentOf := func(key string) (numbers []int) {
			for _, m := range to.messages() {
				if m.Metadata[envelope.Key] == key {
					n, _ := strconv.Atoi(m.Metadata["n"])
					numbers = append(numbers, n)
				}
			}
			return numbers
		}
		var streams sync.WaitGroup
		last := make([]int, 3)
		ctx := testenv.Patience(t)
		for i := range last {
			streams.Go(func() {
				for key := strconv.Itoa(i); len(sentOf(key)) < 10 && assert.NoError(t, ctx.Err(), "the stream is starved"); {
					last[i]++
					assert.NoError(t, s.Outbox.Publish(topic, outbox.NewMessage(nil, outbox.Metadata("n", strconv.Itoa(last[i])), outbox.Debounce(key, 10*time.Millisecond))))
				}
			})
		}
		streams.Wait()
		s.Stored().Queued().Await(0)
		for i, want := range last {
			got := sentOf(strconv.Itoa(i))
			require.IsIncreasing(t, got)
			require.Equal(t, want, got[len(got)-1])
		}
	})
}

// withManyWriters leaves out SQLite, where no other transaction can run beside an open one.
func withManyWriters(t *testing.T, test func(t *testing.T, s *shop)) {
	eachShop(t, func(t *testing.T, s *shop) {
		if s.Driver != "sqlite" {
			test(t, s)
		}
	})
}

// Promise: Debounce.
func TestALateCommitHasAWindowOfItsOwn(t *testing.T) {
	withManyWriters(t, func(t *testing.T, s *shop) {
		to := forwarding(s)
		publish(s, msg("first", hourly))
		slow := s.Begin()
		require.NoError(t, s.Outbox.Add(t.Context(), slow, topic, msg("late", hourly)))
		publish(s, msg("beside", hourly)) // it does not wait for the open transaction
		s.DB.Advance(pastTheWindow)
		require.Equal(t, []string{"beside"}, sentIDs(s, to, 0))
		require.NoError(t, slow.Commit())
		require.Equal(t, []string{"beside", "late"}, sentIDs(s, to, 0))
	})
}

func TestCancellingTheLatestSendsTheOneBefore(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		publish(s, burst("m", 20, hourly)...)
		publish(s, msg("delayed", outbox.After(time.Hour+time.Minute)))
		tx := s.Begin()
		result, err := s.Outbox.Cancel(t.Context(), tx, topic, "m19")
		require.NoError(t, err)
		require.Equal(t, outbox.Cancelled, result)
		s.DB.Advance(2 * time.Hour)

		to := &transport{}
		if s.Driver != "sqlite" {
			stop := forward(s, to, outbox.ForwardConfig{Batch: 2})
			s.Stored().Sent().Await(1)
			stop()
			require.Equal(t, []string{"delayed"}, to.ids(), "the window waits for the transaction, and holds up nothing")
		}
		require.NoError(t, tx.Commit())
		forward(s, to, outbox.ForwardConfig{})
		require.ElementsMatch(t, []string{"delayed", "m18"}, sentIDs(s, to, 0))
	})
}

func TestAPreparedMessageIsDebouncedFromItsCommit(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		_, err := s.Outbox.Prepare(t.Context(), topic, msg("prepared", hourly))
		require.NoError(t, err)
		s.DB.Advance(pastTheWindow)
		publish(s, msg("published", hourly))
		require.NoError(t, s.Outbox.Settle(t.Context(), topic, "prepared", outbox.Commit))
		s.DB.Advance(pastTheWindow)
		require.Equal(t, []string{"prepared"}, sentIDs(s, forwarding(s), 0))
	})
}

func TestADebounceThatCannotWorkIsRefused(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		for want, m := range map[string]*message.Message{
			"key of outbox.Debounce is empty": msg("m", outbox.Debounce("", time.Hour)),
			`is "0s": it must be positive`:    msg("m", outbox.Debounce("k", 0)),
			`is "-1s": it must be positive`:   msg("m", outbox.Debounce("k", -time.Second)),
			"takes no delay":                  msg("m", hourly, outbox.After(time.Minute)),
			"remove outbox.After or":          msg("m", outbox.At(time.Now()), hourly),
		} {
			err := s.Outbox.Publish(topic, m)
			require.ErrorIs(t, err, outbox.ErrInvalid)
			require.ErrorContains(t, err, want)
			_, err = s.Outbox.Prepare(t.Context(), topic, m)
			require.ErrorContains(t, err, want)
		}
		require.Zero(t, s.Stored().Queued().Count())
	})
}
