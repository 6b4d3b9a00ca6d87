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

func (s *shop) publishBytes(r *router.Router, payload string, opts ...outbox.Option) {
	s.Helper()
	s.inTx(func(tx *sql.Tx) error {
		return router.NewTopic[[]byte](s.topic.Name()).Publish(s.Context(), r, tx, []byte(payload), opts...)
	})
}

func TestBytesArriveUntouched(t *testing.T) {
	everywhere(t, func(s *shop) {
		r := s.router()
		got := make(chan string, 1)
		router.NewTopic[[]byte](s.topic.Name()).HandleExternal(r, "raw", func(_ context.Context, payload []byte) error {
			got <- string(payload)
			return nil
		})
		s.run(r)
		for _, payload := range []string{"", `{"price": 1.10}`, "\x00\xff'\"\\ $1 ? {now}", strings.Repeat("\x00'", 1<<19)} {
			s.publishBytes(r, payload)
			require.Equal(s, payload, testenv.Receive(s, got))
		}
	})
}

func TestAHandlerTakesOnlyItsTags(t *testing.T) {
	everywhere(t, func(s *shop) {
		r := s.router()
		s.topic.Handle(r, "some", recorder("some"), router.Tags("PAID", "REFUNDED"), router.Ordered())
		s.topic.Handle(r, "all", recorder("all"))
		s.run(r)
		for n, tag := range []string{"", "paid", "PAID", "FAILED", "REFUNDED"} {
			s.publish(r, n, outbox.Tag(tag), outbox.Key("k"))
		}
		s.expect("some", 2, 4)
		s.expect("all", upTo(5)...)
	})
}

func TestVersions(t *testing.T) {
	type cents struct{ Cents int }
	everywhere(t, func(s *shop) {
		s.cfg.Retry.Later = []time.Duration{time.Millisecond, time.Millisecond}
		r := s.router()
		current := s.topic.WithVersion(4,
			router.Upcast(func(euros int) (cents, error) { return cents{euros * 100}, nil }),
			router.Upcast(func(old cents) (event, error) { return event{old.Cents}, nil }))
		current.Handle(r, "stock", recorder("stock"))
		s.run(r)

		version := func(v string) outbox.Option { return outbox.Metadata("millrace_version", v) }
		s.publishBytes(r, `1`, version("2"))
		s.publishBytes(r, `{"Cents": 2}`, version("3"))
		s.publishBytes(r, "\uFEFF"+`{"n": 3, "added": true}`, version("4"))
		s.inTx(func(tx *sql.Tx) error { return current.Publish(s.Context(), r, tx, event{4}) })
		s.expect("stock", 2, 3, 4, 100)

		s.publishBytes(r, `{}`, outbox.ID("start at 2"))
		s.publishBytes(r, `{}`, outbox.ID("not a number"), version("two"))
		s.publishBytes(r, `{}`, outbox.ID("upcast from version 2"), version("2"))
		s.publishBytes(r, `{"n":`, outbox.ID("decode the payload"), version("4"))
		s.publishBytes(r, `{}`, outbox.ID("knows up to 4"), version("5"))
		for _, dead := range s.awaitPoison(r, poison.Open, 5) {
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
		s.cfg.Retry.Later = []time.Duration{time.Hour}
		newer := s.topic.WithVersion(2)
		old := s.router()
		s.topic.Handle(old, "stock", recorder("stock"))
		stop := s.run(old)
		s.inTx(func(tx *sql.Tx) error { return newer.Publish(s.Context(), old, tx, event{1}) })
		testenv.Eventually(s, "a later attempt", func() bool { return len(s.numbers("SELECT 1 FROM millrace_queue WHERE reason = 'retry'")) > 0 })
		stop()

		r := s.router()
		advance(r, 61*time.Minute)
		newer.Handle(r, "stock", recorder("stock"))
		s.run(r)
		s.expect("stock", 1)
	})
}

type decimalCodec struct{}

func (decimalCodec) ContentType() string             { return "text/plain" }
func (decimalCodec) Marshal(e event) ([]byte, error) { return []byte(strconv.Itoa(e.N)), nil }
func (decimalCodec) Unmarshal(payload []byte) (event, error) {
	n, err := strconv.Atoi(string(payload))
	return event{n}, err
}

func TestTheCodecCanBeReplaced(t *testing.T) {
	everywhere(t, func(s *shop) {
		s.topic = s.topic.WithCodec(decimalCodec{})
		r := s.router()
		s.topic.Handle(r, "stock", recorder("stock"))
		wire := make(chan string, 1)
		router.NewTopic[[]byte](s.topic.Name()).HandleExternal(r, "raw", func(ctx context.Context, payload []byte) error {
			wire <- router.Message(ctx).Metadata["content_type"] + " " + string(payload)
			return nil
		})
		s.run(r)
		s.publish(r, 42)
		s.expect("stock", 42)
		assert.Equal(s, "text/plain 42", testenv.Receive(s, wire))
	})
}

func TestADelayedMessageWaitsAndCanBeCancelled(t *testing.T) {
	everywhere(t, func(s *shop) {
		r := s.router()
		s.topic.Handle(r, "timer", recorder("timer"))
		s.run(r)
		s.publish(r, 1, outbox.ID("paid"), outbox.After(30*time.Minute))
		s.publish(r, 2, outbox.ID("unpaid"), outbox.After(30*time.Minute))
		s.publish(r, 3, outbox.At(time.Now().AddDate(2, 0, 0)))
		s.publish(r, 4, outbox.After(time.Millisecond))
		s.expect("timer", 4)

		cancel := func(id string) (result outbox.CancelResult) {
			s.inTx(func(tx *sql.Tx) (err error) {
				result, err = s.topic.Cancel(s.Context(), r, tx, id)
				return err
			})
			return result
		}
		assert.Equal(s, outbox.Cancelled, cancel("paid"))
		assert.Equal(s, outbox.NotFound, cancel("paid"))
		advance(r, 31*time.Minute)
		s.expect("timer", 2, 4)
		assert.Equal(s, outbox.TooLate, cancel("unpaid"))
	})
}

func TestAMessageWaitsForItsFirstSubscriber(t *testing.T) {
	everywhere(t, func(s *shop) {
		publisher := s.router()
		s.run(publisher)
		s.publish(publisher, 1)
		s.inTx(func(tx *sql.Tx) error { return s.topic.Optional().Publish(s.Context(), publisher, tx, event{2}) })
		testenv.Eventually(s, "one unroutable message, and the optional one gone", func() bool {
			waiting := s.numbers("SELECT CASE WHEN reason = 'unroutable' THEN 1 ELSE 0 END FROM millrace_queue")
			return len(waiting) == 1 && waiting[0] == 1
		})
		status, err := publisher.Admin().Status(s.Context())
		require.NoError(s, err)
		require.Len(s, status.Topics, 1)
		assert.EqualValues(s, 1, status.Topics[0].Unroutable)

		r := s.router()
		s.topic.Handle(r, "stock", recorder("stock"))
		s.run(r)
		s.expect("stock", 1)
	})
}

func TestARefusedPublishLeavesTheTransactionUsable(t *testing.T) {
	everywhere(t, func(s *shop) {
		s.cfg.Limits.Payload = 100
		r, ctx, long := s.router(), s.Context(), strings.Repeat("x", 256)
		s.inTx(func(tx *sql.Tx) error {
			for cause, err := range map[string]error{
				"payload is 256 bytes and the limit is 100": router.NewTopic[[]byte]("t").Publish(ctx, r, tx, []byte(long)),
				"id is 256 bytes":                s.topic.Publish(ctx, r, tx, event{}, outbox.ID(long)),
				"topic name":                     router.NewTopic[event]("no spaces").Publish(ctx, r, tx, event{}),
				"JSON cannot hold":               router.NewTopic[func()]("t").Publish(ctx, r, tx, func() {}),
				"make it with":                   router.Topic[event]{}.Publish(ctx, r, tx, event{}),
				"the version must be at least 1": s.topic.WithVersion(0).Publish(ctx, r, tx, event{}),
			} {
				assert.ErrorIs(s, err, outbox.ErrInvalid)
				assert.ErrorContains(s, err, cause)
			}
			return record(ctx, tx, "business", 1)
		})
		s.expect("business", 1)
		s.awaitEmptyQueues()
	})
}
