package router_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/testkeys"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/routertest"
	"github.com/millrace-go/millrace/store"
)

type request = router.Request[event, string]

func requestOf(s *shop) request { return router.NewRequest[string](s.Topic) }

// book has its effect, and then refuses a negative number.
func book(ctx context.Context, tx *sql.Tx, e event) (string, error) {
	if err := record(ctx, tx, "bank", e.N); err != nil || e.N >= 0 {
		return fmt.Sprint("receipt-", e.N), err
	}
	return "", fmt.Errorf("wrapped: %w", router.Refusal(fmt.Sprint("overdrawn by ", -e.N)))
}

func asking(s *shop) *router.Router {
	r := s.Router()
	r.ReceiveAnswers()
	return r
}

// bankAndAsker runs one router that is both.
func bankAndAsker(s *shop, q request) *router.Router {
	r := asking(s)
	q.Handle(r, "bank", book)
	s.Start(r)
	return r
}

func requireAnswer(s *shop, r *router.Router, q request, id string, n int, opts ...outbox.Option) {
	s.Helper()
	got, err := q.Ask(testenv.Patience(s), r, id, event{N: n}, opts...)
	if n < 0 {
		require.Equal(s, router.Refusal(fmt.Sprint("overdrawn by ", -n)), err)
		return
	}
	require.NoError(s, err)
	require.Equal(s, fmt.Sprint("receipt-", n), got)
}

func submit(s *shop, r *router.Router, q request, id string, n int) (isNew bool) {
	s.Helper()
	s.InOwnTx(func(tx outbox.Tx) (err error) {
		isNew, err = q.Submit(s.Context(), r, tx.(outbox.QueryTx), id, event{N: n})
		return err
	})
	return isNew
}

// Promise: Requests.
func TestARequestIsAnsweredAcrossServicesAndInstances(t *testing.T) {
	everywhere(t, func(s *shop) {
		q, bank := requestOf(s), newShop(s.T, s.Database, s.Config.Transport.Kind)
		if s.Config.Transport.Kind != "sql" {
			bank = newShop(s.T, testenv.NewDatabase(s, "sqlite"), s.Config.Transport.Kind)
		}
		bank.Pool = s.Pool
		answering := bank.Router()
		q.Handle(answering, "bank", book)
		bank.Start(answering)
		running, other := asking(s), asking(s)
		s.Start(running)

		for _, r := range []*router.Router{other, running} {
			requireAnswer(s, r, q, "good", 1)
			requireAnswer(s, r, q, "bad", -2, outbox.Key("account-7"))
			_, err := q.Ask(s.Context(), r, "good", event{N: 3})
			require.ErrorIs(s, err, router.ErrIDUsed)
		}
		require.True(s, submit(s, running, q, "in a transaction", 4))
		require.False(s, submit(s, other, q, "in a transaction", 4))
		got, err := q.Wait(testenv.Patience(s), other, "in a transaction")
		require.NoError(s, err)
		require.Equal(s, "receipt-4", got)

		bank.Expect("bank", 1, 4)
		s.Stored().Sent().On(s.Topic.Name()).Await(3)
		require.Zero(s, bank.Stored().Poison().Count())
	})
}

func eachDatabase(t *testing.T, test func(s *shop)) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, database testenv.Database) { test(newShop(t, database, "sql")) })
}

// Promise: Requests.
func TestRacingRepeatsHaveOneEffect(t *testing.T) {
	eachDatabase(t, func(s *shop) {
		q := requestOf(s)
		routers, ctx := []*router.Router{bankAndAsker(s, q), asking(s)}, testenv.Patience(s)
		var callers sync.WaitGroup
		answers, errs := make([]string, 20), make([]error, 20)
		for i := range answers {
			callers.Go(func() { answers[i], errs[i] = q.Ask(ctx, routers[i/2%2], "\x00\xff' key", event{N: i % 2}) })
		}
		callers.Wait()
		effects := s.Effects("bank")
		require.Len(s, effects, 1)
		for i, err := range errs {
			if i%2 != effects[0] {
				require.ErrorIs(s, err, router.ErrIDUsed)
				continue
			}
			require.NoError(s, err)
			require.Equal(s, fmt.Sprint("receipt-", effects[0]), answers[i])
		}
	})
}

func TestARepeatSeesARequestThatIsNewerThanItsSnapshot(t *testing.T) {
	eachDatabase(t, func(s *shop) {
		if s.Database.Driver == "sqlite" { // it has one writer
			return
		}
		q, r := requestOf(s), asking(s)
		s.InTx(func(tx *sql.Tx) error {
			require.NoError(s, tx.QueryRow("SELECT COUNT(*) FROM effects").Scan(new(int)))
			require.True(s, submit(s, r, q, "id", 1))
			_, err := q.Submit(s.Context(), r, tx, "id", event{N: 2})
			require.ErrorIs(s, err, router.ErrIDUsed)
			return nil
		})
	})
}

func TestManyWaitersNeedNoConnections(t *testing.T) {
	eachDatabase(t, func(s *shop) {
		const n = 1100
		limitPool(s, 4)
		q, r, ctx := requestOf(s), asking(s), testenv.Patience(s)
		q.Handle(r, "bank", book, router.GroupCommit(100))
		s.InTx(func(tx *sql.Tx) (err error) {
			for i := 0; i < n && err == nil; i++ {
				_, err = q.Submit(ctx, r, tx, strconv.Itoa(i), event{N: i})
			}
			return err
		})
		var callers sync.WaitGroup
		for i := range n {
			callers.Go(func() {
				got, err := q.Wait(ctx, r, strconv.Itoa(i))
				assert.NoError(s, err)
				assert.Equal(s, fmt.Sprint("receipt-", i), got)
			})
		}
		s.Start(r)
		callers.Wait()
	})
}

// Promise: Requests.
func TestPoisonIsNoOutcome(t *testing.T) {
	s := onSQLite(t)
	q, r := requestOf(s), asking(s)
	var fixed atomic.Bool
	q.Handle(r, "bank", func(ctx context.Context, tx *sql.Tx, e event) (string, error) {
		if !fixed.Load() {
			return "", middleware.Permanent(errors.New("a bug"))
		}
		return book(ctx, tx, e)
	})
	s.Start(r)
	submit(s, r, q, "id", 1)
	entry := s.AwaitPoison(r, poison.Open, 1)[0]

	ctx, cancel := context.WithTimeout(s.Context(), 300*time.Millisecond)
	defer cancel()
	_, err := q.Wait(ctx, r, "id")
	require.ErrorIs(s, err, context.DeadlineExceeded)

	fixed.Store(true)
	require.NoError(s, r.Poison().Replay(s.Context(), entry.ID))
	requireAnswer(s, r, q, "id", 1)
}

// Promise: Requests.
func TestAnExternalHandlerDoesNotRunAgainAfterItsAnswer(t *testing.T) {
	everywhere(t, func(s *shop) {
		q, r := requestOf(s), asking(s)
		var runs, crashes atomic.Int32
		q.HandleExternal(r, "bank", func(context.Context, event) (string, error) {
			runs.Add(1)
			return "", router.Refusal("overdrawn by 1")
		}, router.Use(func(next message.HandlerFunc) message.HandlerFunc {
			return func(msg *message.Message) ([]*message.Message, error) {
				out, err := next(msg)
				if crashes.Add(1) == 1 {
					err = errors.New("it stands for a crash after the answer")
				}
				return out, err
			}
		}))
		s.Start(r)
		requireAnswer(s, r, q, "id", -1)
		awaitHandled(s, 2)
		s.Stored().Queued().Await(0)
		require.EqualValues(s, 1, runs.Load())
	})
}

func TestAnOperatorCannotCancelAnAnswer(t *testing.T) {
	s := onSQLite(t)
	q := requestOf(s)
	r := bankAndAsker(s, q)
	a := r.Admin()
	require.NoError(s, a.Pause(s.Context(), "answers"))
	submit(s, r, q, "id", 1)
	testenv.Eventually(s, "the refusal", func() bool {
		_, err := a.CancelRun(s.Context(), "answers", envelope.AnswerID(s.Topic.Name(), "id"))
		return errors.Is(err, admin.ErrRefused) && strings.Contains(err.Error(), "it is the answer to a request")
	})
}

func TestARefusalThatNobodyAwaitsIsPoison(t *testing.T) {
	s := onSQLite(t)
	r := bankAndAsker(s, requestOf(s))
	passedOn := envelope.Asker{Service: s.Config.Service, Topic: s.Topic.Name(), ID: "another"}
	s.Publish(r, 1)
	s.Publish(r, -1, outbox.Metadata(envelope.Request, passedOn.String()))
	require.Contains(s, s.AwaitPoison(r, poison.Open, 1)[0].Error, "refused: overdrawn by 1")
	s.Publish(r, 2, outbox.Metadata(envelope.Request, "service=a/b"))
	s.AwaitPoison(r, poison.Open, 2)
	s.Expect("bank", 1)
	require.Zero(s, s.Stored().Sent().On(envelope.AnswerTopic(s.Config.Service)).Count())
}

func TestACallThatCouldOnlyHangIsRefused(t *testing.T) {
	eachDatabase(t, func(s *shop) {
		q, r, ctx := requestOf(s), asking(s), testenv.Patience(s)
		_, err := q.Ask(ctx, s.Router(), "id", event{})
		require.ErrorContains(s, err, "call Router.ReceiveAnswers")
		for id, opt := range map[string]outbox.Option{
			"": outbox.Tag("a"), strings.Repeat("x", 256): outbox.Tag("a"), "optional": outbox.Optional(), "debounced": outbox.Debounce("k", time.Second),
		} {
			_, err = q.Ask(ctx, r, id, event{}, opt)
			require.ErrorIs(s, err, outbox.ErrInvalid)
		}
		_, err = q.Submit(ctx, r, (*sql.Tx)(nil), "id", event{})
		require.ErrorContains(s, err, "nil")

		s.InTx(func(tx *sql.Tx) error {
			_, err := q.Submit(ctx, r, tx, "invalid", event{}, outbox.Key(strings.Repeat("x", 256)))
			require.ErrorIs(s, err, outbox.ErrInvalid)
			_, err = q.Submit(ctx, r, tx, "id", event{})
			require.NoError(s, err)
			_, err = q.Wait(ctx, r, "id")
			require.ErrorIs(s, err, router.ErrNoRequest)
			require.ErrorContains(s, err, "has not committed yet")
			_, err = q.Ask(store.WithTx(ctx, tx), r, "other", event{})
			require.ErrorContains(s, err, "open transaction")
			return nil
		})
		require.Equal(s, 1, s.Stored().Answers().Count())
		require.Equal(s, 1, s.Stored().Queued().Count())
	})
}

func TestOnlyAnExternalHandlerMayAsk(t *testing.T) {
	s := onSQLite(t)
	q, front, r := requestOf(s), router.NewRequest[string](router.NewTopic[int]("front")), asking(s)
	q.Handle(r, "bank", book)
	front.HandleExternal(r, "external", func(ctx context.Context, n int) (string, error) {
		return q.Ask(ctx, r, router.Message(ctx).ID, event{N: n}) // one id on two topics
	})
	router.NewTopic[int]("front").Handle(r, "transactional", func(ctx context.Context, _ *sql.Tx, n int) error {
		_, err := q.Ask(ctx, r, "never", event{N: n})
		return middleware.Permanent(err)
	})
	s.Start(r)

	got, err := front.Ask(testenv.Patience(s), r, "good", 1)
	require.NoError(s, err)
	require.Equal(s, "receipt-1", got)
	_, err = front.Ask(testenv.Patience(s), r, "bad", -1)
	require.Equal(s, router.Refusal("overdrawn by 1"), err)
	require.Contains(s, s.AwaitPoison(r, poison.Open, 2)[0].Error, "wait in an external handler")
}

func TestMistakesInARequestStopTheRouter(t *testing.T) {
	s := onSQLite(t)
	r := s.Router()
	requestOf(s).Handle(r, "nil", nil)
	type lossy struct{ hidden int }
	router.NewRequest[lossy](s.Topic).HandleExternal(r, "lossy", func(context.Context, event) (lossy, error) { return lossy{hidden: 1}, nil })
	router.NewRequest[int](s.Topic).HandleExternal(r, "own", func(context.Context, event) (int, error) { return 1, nil }, router.DedupWith(struct{ middleware.Deduper }{}))
	err := r.Run(s.Context())
	require.ErrorContains(s, err, `handler "own": an answer commits with its record`)
	require.ErrorContains(s, err, `handler "nil": its function is nil`)
	require.ErrorContains(s, err, `handler "lossy": the answer`)
}

func TestAStoredAnswerIsUpcast(t *testing.T) {
	s := onSQLite(t)
	r := bankAndAsker(s, requestOf(s))
	requireAnswer(s, r, requestOf(s), "id", 1)
	list := router.NewRequest[[]string](s.Topic)
	_, err := list.Wait(s.Context(), r, "id")
	require.ErrorContains(s, err, "decode the payload")
	got, err := list.WithVersion(2, router.Upcast(func(old string) ([]string, error) { return []string{old}, nil })).Wait(s.Context(), r, "id")
	require.NoError(s, err)
	require.Equal(s, []string{"receipt-1"}, got)
}

func TestTheAnswersOfASealedTopicAreSealed(t *testing.T) {
	eachDatabase(t, func(s *shop) {
		s.Options = append(s.Options, router.WithKeys(testkeys.New("k1")))
		q := router.NewRequest[string](s.Topic.Sealed())
		r := bankAndAsker(s, q)
		for range 2 { // each sealing gives other bytes
			requireAnswer(s, r, q, "good", 1)
			requireAnswer(s, r, q, "bad", -1)
		}
		_, err := q.Ask(s.Context(), r, "good", event{N: 2})
		require.ErrorIs(s, err, router.ErrIDUsed)
		require.Empty(s, s.Database.TablesWith(s, "receipt-1"))
		require.Empty(s, s.Database.TablesWith(s, "overdrawn"))

		s.InTx(func(tx *sql.Tx) error {
			_, err := q.Submit(s.Context(), r, tx, "later", event{N: 3}, outbox.After(time.Hour))
			return err
		})
		plain := message.NewMessage("plain", []byte(`"receipt-4"`))
		plain.Metadata[envelope.Request] = envelope.Asker{Service: s.Config.Service, Topic: s.Topic.Name(), ID: "later"}.String()
		require.NoError(s, r.Outbox().Publish(envelope.AnswerTopic(s.Config.Service), plain))
		require.Contains(s, s.AwaitPoison(r, poison.Open, 1)[0].Error, "the answer is plaintext")
	})
}

func TestAnswersAreErasedAndExpire(t *testing.T) {
	eachDatabase(t, func(s *shop) {
		const day = 24 * time.Hour
		q := requestOf(s)
		r := asking(s)
		q.Handle(r, "bank", book)
		stop := s.Start(r)
		for n := range 5 {
			requireAnswer(s, r, q, fmt.Sprint("id-", n), n, outbox.Key(fmt.Sprint("customer-", n)))
		}
		s.Stored().Queued().Await(0)
		stop()

		r = asking(s)
		erase := func(n int, what admin.Erasure) {
			s.Helper()
			receipt := fmt.Sprint("receipt-", n)
			require.NotEmpty(s, s.Database.TablesWith(s, receipt))
			result, err := r.Admin().Erase(s.Context(), what)
			require.NoError(s, err)
			require.Empty(s, result.Left)
			require.Empty(s, s.Database.TablesWith(s, receipt))
			require.Empty(s, s.Database.TablesWith(s, fmt.Sprint("customer-", n)))
			_, err = q.Ask(s.Context(), r, fmt.Sprint("id-", n), event{N: n})
			require.ErrorIs(s, err, router.ErrNoRequest)
			require.ErrorContains(s, err, "erased")
		}
		pass := func(d time.Duration) {
			advance(r, d)
			require.NoError(s, r.Store().Clean(s.Context(), s.Config.Service, store.Retention{}))
		}
		erase(0, admin.Erasure{Key: "customer-0"})
		erase(1, admin.Erasure{MessageID: "id-1"})
		pass(31 * day)
		require.Zero(s, s.Stored().Sent().Count()+s.Stored().Recorded().WithID("id-3").Count(), "only its answer says that a request was made")
		erase(2, admin.Erasure{Key: "customer-2"})
		erase(3, admin.Erasure{MessageID: "id-3"})
		requireAnswer(s, r, q, "id-4", 4)
		require.Zero(s, s.Stored().Queued().Count())
		pass(38 * day)
		require.Zero(s, s.Stored().Answers().Count())
	})
}

func TestAskingOnTheHarness(t *testing.T) {
	t.Parallel()
	h, q := routertest.New(t, router.Config{}), router.NewRequest[struct{}](router.NewTopic[int]("ping"))
	h.Router.ReceiveAnswers()
	q.Handle(h.Router, "pong", func(context.Context, *sql.Tx, int) (struct{}, error) { return struct{}{}, nil })
	h.RunUntilIdle()
	_, err := q.Ask(testenv.Patience(t), h.Router, "now", 1)
	require.NoError(t, err)

	end := h.Unreliable(1)
	tx, err := h.DB.Begin()
	require.NoError(t, err)
	for i := range 30 {
		_, err = q.Submit(t.Context(), h.Router, tx, strconv.Itoa(i), i, outbox.After(time.Hour))
		require.NoError(t, err)
	}
	require.NoError(t, tx.Commit())
	h.Advance(2 * time.Hour)
	end()
	h.Advance(time.Hour)
	for i := range 30 { // what the transport has lost is healed, in both directions
		_, err = q.Wait(testenv.Patience(t), h.Router, strconv.Itoa(i))
		require.NoError(t, err)
	}
}
