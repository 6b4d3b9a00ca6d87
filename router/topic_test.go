package router_test

import (
	"context"
	"database/sql"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
)

func publishBytes(s *shop, r *router.Router, payload string, opts ...outbox.Option) {
	s.Helper()
	s.InTx(func(tx *sql.Tx) error {
		return router.NewTopic[[]byte](s.Topic.Name()).Publish(s.Context(), r, tx, []byte(payload), opts...)
	})
}

// Promise: Data is exact.
func TestBytesArriveUntouched(t *testing.T) {
	everywhere(t, func(s *shop) {
		r := s.Router()
		got := make(chan string, 1)
		router.NewTopic[[]byte](s.Topic.Name()).HandleExternal(r, "raw", func(_ context.Context, payload []byte) error {
			got <- string(payload)
			return nil
		})
		s.Start(r)
		for _, payload := range []string{"", `{"price": 1.10}`, "\x00\xff'\"\\ $1 ? {now}", strings.Repeat("\x00'", 1<<19)} {
			publishBytes(s, r, payload)
			require.Equal(s, payload, testenv.Receive(s, got))
		}
	})
}

func TestAHandlerTakesOnlyItsTags(t *testing.T) {
	everywhere(t, func(s *shop) {
		r := s.Router()
		s.Topic.Handle(r, "some", recorder("some"), router.Tags("PAID", "REFUNDED"), router.Ordered())
		s.Topic.Handle(r, "all", recorder("all"))
		s.Start(r)
		for n, tag := range []string{"", "paid", "PAID", "FAILED", "REFUNDED"} {
			s.Publish(r, n, outbox.Tag(tag), outbox.Key("k"))
		}
		s.Expect("some", 2, 4)
		s.Expect("all", upTo(5)...)
	})
}

func TestVersions(t *testing.T) {
	type cents struct{ Cents int }
	everywhere(t, func(s *shop) {
		s.Config.Retry.Later = []time.Duration{time.Millisecond, time.Millisecond}
		r := s.Router()
		current := s.Topic.WithVersion(4,
			router.Upcast(func(euros int) (cents, error) { return cents{euros * 100}, nil }),
			router.Upcast(func(old cents) (event, error) { return event{N: old.Cents}, nil }))
		current.Handle(r, "stock", recorder("stock"))
		s.Start(r)

		version := func(v string) outbox.Option { return outbox.Metadata("millrace_version", v) }
		publishBytes(s, r, `1`, version("2"))
		publishBytes(s, r, `{"Cents": 2}`, version("3"))
		publishBytes(s, r, "\uFEFF"+`{"n": 3, "added": true}`, version("4"))
		s.InTx(func(tx *sql.Tx) error { return current.Publish(s.Context(), r, tx, event{N: 4}) })
		s.Expect("stock", 2, 3, 4, 100)

		publishBytes(s, r, `{}`, outbox.ID("start at 2"))
		publishBytes(s, r, `{}`, outbox.ID("not a number"), version("two"))
		publishBytes(s, r, `{}`, outbox.ID("upcast from version 2"), version("2"))
		publishBytes(s, r, `{"n":`, outbox.ID("decode the payload"), version("4"))
		publishBytes(s, r, `{}`, outbox.ID("knows up to 4"), version("5"))
		for _, dead := range s.AwaitPoison(r, poison.Open, 5) {
			assert.Contains(s, dead.Error, dead.MessageID)
			if dead.MessageID == "knows up to 4" {
				assert.Len(s, dead.Attempts, 3, "one in place, and the later ones")
			} else {
				assert.Len(s, dead.Attempts, 1, dead.MessageID)
			}
		}
	})
}

func TestANewerVersionWaitsForTheDeploy(t *testing.T) {
	everywhere(t, func(s *shop) {
		s.Config.Retry.Later = []time.Duration{time.Hour}
		newer := s.Topic.WithVersion(2)
		old := s.Router()
		s.Topic.Handle(old, "stock", recorder("stock"))
		stop := s.Start(old)
		s.InTx(func(tx *sql.Tx) error { return newer.Publish(s.Context(), old, tx, event{N: 1}) })
		s.Stored().Queued().WaitingFor("retry").AwaitAtLeast(1)
		stop()

		r := s.Router()
		advance(r, 61*time.Minute)
		newer.Handle(r, "stock", recorder("stock"))
		s.Start(r)
		s.Expect("stock", 1)
	})
}

type decimalCodec struct{}

func (decimalCodec) ContentType() string             { return "text/plain" }
func (decimalCodec) Marshal(e event) ([]byte, error) { return []byte(strconv.Itoa(e.N)), nil }
func (decimalCodec) Unmarshal(payload []byte) (event, error) {
	n, err := strconv.Atoi(string(payload))
	return event{N: n}, err
}

func TestTheCodecCanBeReplaced(t *testing.T) {
	everywhere(t, func(s *shop) {
		s.Topic = s.Topic.WithCodec(decimalCodec{})
		r := s.Router()
		s.Topic.Handle(r, "stock", recorder("stock"))
		wire := make(chan string, 1)
		router.NewTopic[[]byte](s.Topic.Name()).HandleExternal(r, "raw", func(ctx context.Context, payload []byte) error {
			wire <- router.Message(ctx).Metadata["content_type"] + " " + string(payload)
			return nil
		})
		s.Start(r)
		s.Publish(r, 42)
		s.Expect("stock", 42)
		assert.Equal(s, "text/plain 42", testenv.Receive(s, wire))
	})
}

func TestADelayedMessageWaitsAndCanBeCancelled(t *testing.T) {
	everywhere(t, func(s *shop) {
		r := s.Router()
		s.Topic.Handle(r, "timer", recorder("timer"))
		s.Start(r)
		s.Publish(r, 1, outbox.ID("paid"), outbox.After(30*time.Minute))
		s.Publish(r, 2, outbox.ID("unpaid"), outbox.After(30*time.Minute))
		s.Publish(r, 3, outbox.At(time.Now().AddDate(2, 0, 0)))
		s.Publish(r, 4, outbox.After(time.Millisecond))
		s.Expect("timer", 4)

		cancel := func(id string) (result outbox.CancelResult) {
			s.InTx(func(tx *sql.Tx) (err error) {
				result, err = s.Topic.Cancel(s.Context(), r, tx, id)
				return err
			})
			return result
		}
		assert.Equal(s, outbox.Cancelled, cancel("paid"))
		assert.Equal(s, outbox.NotFound, cancel("paid"))
		advance(r, 31*time.Minute)
		s.Expect("timer", 2, 4)
		assert.Equal(s, outbox.TooLate, cancel("unpaid"))
	})
}

// Modelled on https://github.com/dotnetcore/CAP/issues/1508
// Promise: Sent if and only if committed.
func TestAMessageWaitsForItsFirstSubscriber(t *testing.T) {
	everywhere(t, func(s *shop) {
		publisher := s.Router()
		s.Start(publisher)
		s.Publish(publisher, 1)
		s.InTx(func(tx *sql.Tx) error { return s.Topic.Optional().Publish(s.Context(), publisher, tx, event{N: 2}) })
		testenv.Eventually(s, "one unroutable message, and the optional one gone", func() bool {
			return s.Stored().Queued().Count() == 1 && s.Stored().Queued().WaitingFor("unroutable").Count() == 1
		})
		status, err := publisher.Admin().Status(s.Context())
		require.NoError(s, err)
		require.Len(s, status.Topics, 1)
		assert.EqualValues(s, 1, status.Topics[0].Unroutable)

		r := s.Router()
		s.Topic.Handle(r, "stock", recorder("stock"))
		s.Start(r)
		s.Expect("stock", 1)
	})
}

func TestARefusedPublishLeavesTheTransactionUsable(t *testing.T) {
	everywhere(t, func(s *shop) {
		s.Config.Limits.Payload = 100
		r, ctx, long := s.Router(), s.Context(), strings.Repeat("x", 256)
		s.InTx(func(tx *sql.Tx) error {
			for cause, err := range map[string]error{
				"payload is 256 bytes and the limit is 100": router.NewTopic[[]byte]("t").Publish(ctx, r, tx, []byte(long)),
				"id is 256 bytes":                s.Topic.Publish(ctx, r, tx, event{}, outbox.ID(long)),
				"topic name":                     router.NewTopic[event]("no spaces").Publish(ctx, r, tx, event{}),
				"JSON cannot hold":               router.NewTopic[func()]("t").Publish(ctx, r, tx, func() {}),
				"make it with":                   router.Topic[event]{}.Publish(ctx, r, tx, event{}),
				"the version must be at least 1": s.Topic.WithVersion(0).Publish(ctx, r, tx, event{}),
			} {
				assert.ErrorIs(s, err, outbox.ErrInvalid)
				assert.ErrorContains(s, err, cause)
			}
			return record(ctx, tx, "business", 1)
		})
		s.Expect("business", 1)
		s.Stored().Queued().Await(0)
	})
}
