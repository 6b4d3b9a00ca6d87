package routertest

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/heal"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/store"
)

var (
	seeds     = flag.Int("seeds", 12, "how many seeds TestAnUnreliableTransportBreaksNoPromise runs")
	firstSeed = flag.Uint64("first-seed", 1, "its first seed")
)

type payment struct {
	Key string
	N   int
}

var (
	payments = router.NewTopic[payment]("payments")
	refunds  = router.NewTopic[payment]("refunds")
)

// A world is services with separate databases, on one transport and one clock.
type world struct {
	t         *testing.T
	transport *transport
	services  []*service
	epoch     time.Time
	passed    time.Duration

	mu     sync.Mutex
	booked map[string][]payment // by handler
}

type service struct {
	*Harness
	w        *world
	cfg      router.Config
	db       *sql.DB
	register func(*router.Router)
	ahead    time.Duration // of the world's clock
	down     bool
}

func newWorld(t *testing.T) *world {
	return &world{t: t, transport: newTransport(), epoch: time.Now().Truncate(time.Second), booked: map[string][]payment{}}
}

func (w *world) add(cfg router.Config, ahead time.Duration, register func(*router.Router)) *service {
	cfg.Database = router.DatabaseConfig{Driver: "sqlite", DSN: filepath.Join(w.t.TempDir(), "test.db") + "?_pragma=synchronous(off)"}
	db, err := cfg.Database.Open()
	require.NoError(w.t, err)
	w.t.Cleanup(func() { _ = db.Close() })
	s := &service{w: w, cfg: cfg, db: db, register: register, ahead: ahead}
	w.services = append(w.services, s)
	s.boot()
	return s
}

func (w *world) publisher() *service {
	return w.add(router.Config{Service: "shop"}, 0, func(*router.Router) {})
}

// subscriber adds a service with an ordered handler, whose name it has too.
func (w *world) subscriber(name string) *service {
	return w.add(router.Config{Service: name}, 0, func(r *router.Router) { payments.Handle(r, name, w.book(name), router.Ordered()) })
}

func (w *world) book(handler string) func(context.Context, *sql.Tx, payment) error {
	return func(_ context.Context, _ *sql.Tx, p payment) error {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.booked[handler] = append(w.booked[handler], p)
		return nil
	}
}

func (w *world) bookedBy(handler string) []payment {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.booked[handler])
}

func (s *service) boot() {
	s.Harness, s.down = open(s.w.t, s.db, s.w.transport, s.cfg, []router.Option{router.WithLogger(slog.New(slog.DiscardHandler))}), false
	s.Harness.db.Advance(s.w.epoch.Add(s.w.passed + s.ahead).Sub(s.Harness.db.Local()))
	s.SetPatience(5 * time.Minute) // one step may handle thousands of messages, under the race detector
	s.register(s.Router)
	s.start()
}

// crash loses all that the healer has in memory.
func (s *service) crash() {
	s.stop()
	s.down = true
	s.w.transport.mu.Lock()
	defer s.w.transport.mu.Unlock()
	delete(s.w.transport.healers, s.cfg.Service)
}

// pause restarts the service, because a running one notices a pause only in real time.
func (s *service) pause() {
	require.NoError(s.w.t, s.Router.Admin().Pause(context.Background(), s.cfg.Service))
	s.crash()
	s.boot()
}

func (s *service) publish(topic router.Topic[payment], all ...payment) {
	tx, err := s.db.Begin()
	require.NoError(s.w.t, err)
	for _, p := range all {
		require.NoError(s.w.t, topic.Publish(context.Background(), s.Router, tx, p, outbox.Key(p.Key), outbox.ID(fmt.Sprint(p.Key, "/", p.N))))
	}
	require.NoError(s.w.t, tx.Commit())
	s.w.settle()
}

// settle runs until all is idle. A service that is down leaves its messages in the transport.
func (w *world) settle() {
	for {
		before, _ := w.transport.progress()
		for _, s := range w.services {
			if !s.down {
				s.advance(0)
			}
		}
		if after, _ := w.transport.progress(); after == before {
			return
		}
	}
}

func (w *world) skip(d time.Duration) {
	w.passed += d
	for _, s := range w.services {
		s.Harness.db.Advance(d)
	}
}

func (w *world) pass(d time.Duration) {
	w.settle()
	for range d / heal.Tick {
		w.skip(heal.Tick)
		before, _ := w.transport.progress()
		for _, s := range w.services {
			if !s.down && s.healer != nil {
				s.stepHealers()
			}
		}
		if after, _ := w.transport.progress(); after != before || w.passed%(5*time.Second) == 0 {
			w.settle()
		}
	}
	w.settle()
}

// lose drops all that is sent during fn.
func (w *world) lose(fn func()) {
	w.transport.setMischief(rand.New(alwaysDrop{}))
	fn()
	w.transport.setMischief(nil)
}

type alwaysDrop struct{}

func (alwaysDrop) Uint64() uint64 { return 0 }

func (w *world) resent() (n int) {
	log, _ := w.transport.state()
	for _, c := range log {
		if heal.Peel(c.msg.Copy()).IsResent() {
			n++
		}
	}
	return n
}

func (s *service) status() admin.Status {
	status, err := s.Router.Admin().Status(context.Background())
	require.NoError(s.w.t, err)
	return status
}

func (s *service) concerns() (kinds []string) {
	for _, c := range s.status().Concerns {
		if c.Kind != "no_instance" && c.Kind != "no_heartbeat" { // a heartbeat keeps real time
			kinds = append(kinds, c.Kind)
		}
	}
	return kinds
}

func run(key string, from, to int) (all []payment) {
	for n := from; n <= to; n++ {
		all = append(all, payment{key, n})
	}
	return all
}

func byKey(all []payment) map[string][]payment {
	keys := map[string][]payment{}
	for _, p := range all {
		keys[p.Key] = append(keys[p.Key], p)
	}
	return keys
}

// storm publishes from two services over a transport that drops, repeats and reorders, while all three crash now and then.
// It returns the first promise that is broken a minute after the transport has become reliable.
func storm(t *testing.T, seed uint64, healing router.HealingConfig) error {
	dice, w := rand.New(rand.NewPCG(seed, 1)), newWorld(t)
	skew := func() time.Duration { return time.Duration(dice.IntN(3)-1) * time.Hour }
	bank := w.add(router.Config{Service: "bank", Healing: healing}, 0, func(r *router.Router) {
		payments.Handle(r, "ordered", w.book("ordered"), router.Ordered())
		payments.Handle(r, "plain", w.book("plain"))
	})
	shops := []*service{bank}
	for _, name := range []string{"east", "west"} {
		shops = append(shops, w.add(router.Config{Service: name, Healing: healing}, skew(), func(*router.Router) {}))
	}
	w.transport.setMischief(rand.New(rand.NewPCG(seed, 2)))

	var sent []payment
	for range 14 {
		switch s := shops[dice.IntN(len(shops))]; {
		case s.down:
			s.boot()
		case dice.IntN(6) == 0:
			s.crash()
		case dice.IntN(4) == 0:
			w.pass(time.Duration(1+dice.IntN(20)) * time.Second)
		default:
			var batch []payment
			for range 1 + dice.IntN(6) {
				batch = append(batch, payment{fmt.Sprint(s.cfg.Service, dice.IntN(3)), len(sent) + len(batch)})
			}
			s.publish(payments, batch...)
			sent = append(sent, batch...)
		}
	}
	for _, s := range shops {
		if s.down {
			s.boot()
		}
	}
	w.transport.setMischief(nil)
	w.settle()
	for left := healingTime; left > 0 && min(len(w.bookedBy("ordered")), len(w.bookedBy("plain"))) < len(sent); left -= 5 * time.Second {
		w.pass(5 * time.Second)
	}

	plain := w.bookedBy("plain")
	slices.SortFunc(plain, func(a, b payment) int { return a.N - b.N })
	if !slices.Equal(plain, sent) {
		return fmt.Errorf("the plain handler booked %v of %v", plain, sent)
	}
	booked := byKey(w.bookedBy("ordered"))
	for key, want := range byKey(sent) {
		if !slices.Equal(booked[key], want) {
			return fmt.Errorf("the ordered handler booked %v of %v", booked[key], want)
		}
	}
	if concerns := bank.concerns(); len(concerns) > 0 {
		return errors.New("status has concerns: " + fmt.Sprint(concerns))
	}
	return nil
}

// Promise: The transport need not be trusted.
func TestAnUnreliableTransportBreaksNoPromise(t *testing.T) {
	t.Parallel()
	for i := range uint64(*seeds) {
		t.Run(fmt.Sprint(*firstSeed+i), func(t *testing.T) {
			t.Parallel()
			require.NoError(t, storm(t, *firstSeed+i, router.HealingConfig{}))
		})
	}
}

// Promise: The transport need not be trusted.
func TestTheSameStormFailsWithHealingOff(t *testing.T) {
	t.Parallel()
	require.ErrorContains(t, storm(t, 1, router.HealingConfig{Off: true}), "handler booked")
}

func TestAHarnessHealsWhatItsTransportLoses(t *testing.T) {
	t.Parallel()
	w, h := newWorld(t), New(t, router.Config{})
	payments.Handle(h.Router, "book", w.book("book"), router.Ordered())
	end := h.Unreliable(7)
	(&service{Harness: h, w: w, db: h.DB}).publish(payments, run("a", 1, 40)...)
	h.RunUntilIdle()
	require.Less(t, len(w.bookedBy("book")), 40)

	end()
	require.Equal(t, run("a", 1, 40), w.bookedBy("book"))
	require.Equal(t, run("a", 1, 40), Published(h, payments))
}

// Promise: The transport need not be trusted.
func TestALostMessageHoldsOnlyItsKeyAndIsTraced(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	shop, bank := w.publisher(), w.subscriber("bank")
	w.lose(func() { shop.publish(payments, payment{"a", 1}) })
	shop.publish(payments, payment{"a", 2}, payment{"b", 1})
	w.pass(time.Second)
	require.Equal(t, []payment{{"b", 1}}, w.bookedBy("bank"))
	require.EqualValues(t, 1, bank.status().Handlers[0].Early)

	w.pass(30 * time.Second)
	require.Equal(t, []payment{{"b", 1}, {"a", 1}, {"a", 2}}, w.bookedBy("bank"))
	require.Equal(t, 1, w.resent())
	status := bank.status().Handlers[0]
	require.Equal(t, []int64{1, 0}, []int64{status.Healed, status.Early})
	logs, err := bank.Router.Admin().Trace(context.Background(), "a/1")
	require.NoError(t, err)
	require.Equal(t, "heal", logs[0].Actions[0].Action)
}

func TestManyLostMessagesAreHealedWithinAMinute(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	shop, _ := w.publisher(), w.subscriber("bank")
	w.lose(func() { shop.publish(payments, run("a", 1, 1500)...) })
	w.pass(40 * time.Second)
	require.Equal(t, run("a", 1, 1500), w.bookedBy("bank"))
	require.Equal(t, 1500, w.resent())
}

// Promise: The transport need not be trusted.
func TestAPauseOfAnHourCausesNoResend(t *testing.T) {
	t.Parallel()
	w, ctx := newWorld(t), context.Background()
	shop, bank := w.publisher(), w.subscriber("bank")
	bank.crash()
	shop.publish(payments, run("a", 1, 20)...)
	w.skip(time.Hour)
	bank.boot()
	w.pass(30 * time.Second)

	bank.pause()
	w.lose(func() { shop.publish(payments, run("a", 21, 30)...) }) // to a paused handler, a loss looks like a backlog
	for range 60 {
		w.skip(time.Minute)
		w.pass(time.Second)
	}
	require.Zero(t, w.resent())
	require.NoError(t, bank.Router.Admin().Resume(ctx, "bank"))
	shop.publish(payments, payment{"b", 1})
	w.pass(30 * time.Second)
	require.Equal(t, run("a", 1, 30), byKey(w.bookedBy("bank"))["a"])
}

// Promise: The transport need not be trusted.
func TestANewSubscriptionIsOwedOnlyWhatCameAfterIt(t *testing.T) {
	t.Parallel()
	for _, ahead := range []time.Duration{-time.Hour, 0, time.Hour} {
		w := newWorld(t)
		shop := w.add(router.Config{Service: "shop"}, ahead, func(*router.Router) {})
		w.subscriber("old")
		shop.publish(payments, run("a", 1, 5)...)
		w.transport.startAtEnd("new", payments.Name())
		w.pass(10 * time.Second)
		w.subscriber("new")
		w.pass(2 * time.Second)
		w.lose(func() { shop.publish(payments, run("a", 6, 7)...) })
		w.pass(40 * time.Second)
		require.Equal(t, run("a", 6, 7), w.bookedBy("new"), "the publisher's clock is %s ahead", ahead)
		require.Equal(t, run("a", 1, 7), w.bookedBy("old"))
	}
}

func (t *transport) startAtEnd(handler, topic string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.readers[handler] = reader{topic: topic, acked: len(t.log)}
}

// Promise: The transport need not be trusted.
func TestWhatHasLeftTheHistoryIsNamedAndHoldsItsKeyUntilItIsDiscarded(t *testing.T) {
	t.Parallel()
	w, ctx := newWorld(t), context.Background()
	shop, bank := w.publisher(), w.subscriber("bank")
	bank.crash()
	w.lose(func() { shop.publish(payments, run("a", 1, 3)...) })
	w.skip(6 * 24 * time.Hour)
	shop.publish(payments, payment{"a", 4}, payment{"b", 1})
	w.skip(2 * 24 * time.Hour)
	require.NoError(t, shop.Router.Store().Clean(ctx, "shop", store.Retention{}))
	bank.boot()
	w.pass(40 * time.Second)

	entry := bank.RequirePoison("bank", "3 that service shop sent")
	require.Equal(t, poison.Lost, entry.Reason)
	require.Equal(t, []string{"poison"}, bank.concerns())
	require.Equal(t, []payment{{"b", 1}}, w.bookedBy("bank"))
	require.ErrorContains(t, bank.Router.Poison().Replay(ctx, entry.ID), "has none to replay")

	require.NoError(t, bank.Router.Poison().Discard(ctx, entry.ID))
	w.pass(15 * time.Second)
	require.Equal(t, []payment{{"b", 1}, {"a", 4}}, w.bookedBy("bank"))
	require.Empty(t, bank.concerns())
}

func TestAnErasedMessageFreesItsKeyByItself(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	shop, bank := w.publisher(), w.subscriber("bank")
	w.lose(func() { shop.publish(payments, run("a", 1, 2)...) })
	shop.publish(payments, payment{"a", 3})
	_, err := shop.Router.Admin().Erase(context.Background(), admin.Erasure{MessageID: "a/2"})
	require.NoError(t, err)
	w.pass(40 * time.Second)
	require.Equal(t, []payment{{"a", 1}, {"a", 3}}, w.bookedBy("bank"))
	require.Empty(t, bank.concerns())
}

func TestAGapThatNobodyAnswersForIsAConcern(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	shop, bank := w.publisher(), w.subscriber("bank")
	w.lose(func() { shop.publish(payments, payment{"a", 1}) })
	shop.publish(payments, payment{"a", 2})
	shop.crash()
	w.pass(90 * time.Second)
	require.Equal(t, []string{"missing"}, bank.concerns())

	w.skip(5 * time.Minute)
	w.pass(10 * time.Second)
	bank.RequirePoison("bank", "wait for 1 earlier ones of their keys") // so that an operator could free the key

	shop.boot()
	w.pass(40 * time.Second)
	require.Equal(t, run("a", 1, 2), w.bookedBy("bank"))
	require.Empty(t, bank.concerns())
}

func TestAnOperatorFreesAKeyWhosePublisherIsGone(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	shop, bank := w.publisher(), w.subscriber("bank")
	w.lose(func() { shop.publish(payments, payment{"a", 1}) })
	shop.publish(payments, payment{"a", 2})
	shop.crash()
	w.pass(12 * time.Second)
	w.skip(5 * time.Minute)
	w.pass(10 * time.Second)
	require.NoError(t, bank.Router.Poison().Discard(context.Background(), bank.RequirePoison("bank", "does not deliver").ID))
	w.pass(20 * time.Second)
	require.Equal(t, []payment{{"a", 2}}, w.bookedBy("bank"))
	require.Empty(t, bank.concerns())
}

// Promise: The transport need not be trusted.
func TestMessagesFlowAsBeforeIfTheHealingTopicIsDenied(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	shop, bank := w.publisher(), w.subscriber("bank")
	bank.healer.Deaf(errors.New("no permission"), true)
	w.lose(func() { shop.publish(payments, payment{"a", 1}) })
	shop.publish(payments, payment{"a", 2})
	shop.crash()
	require.Equal(t, []payment{{"a", 2}}, w.bookedBy("bank"))
	w.pass(12 * time.Second)
	require.Equal(t, []string{"unchecked"}, bank.concerns())
}

func TestABacklogThatNearsTheEndOfTheHistoryIsAConcern(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	shop, bank := w.publisher(), w.subscriber("bank")
	bank.pause()
	w.lose(func() { shop.publish(payments, payment{"a", 1}) })
	w.skip(3 * 24 * time.Hour)
	w.pass(3 * time.Second)
	require.Equal(t, []string{"paused"}, bank.concerns())
	w.skip(24 * time.Hour)
	w.pass(3 * time.Second)
	require.Equal(t, []string{"retention", "paused"}, bank.concerns())
}

// Promise: The transport need not be trusted.
func TestARestoredPublisherRepeatsNoNumber(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	shop, _ := w.publisher(), w.subscriber("bank")
	shop.publish(payments, payment{"a", 1})
	backup := shop.cfg.Database
	backup.DSN = filepath.Join(t.TempDir(), "backup.db")
	_, err := shop.db.Exec("VACUUM INTO ?", backup.DSN)
	require.NoError(t, err)
	shop.publish(payments, run("b", 1, 3)...)
	shop.crash()
	shop.db, err = backup.Open()
	require.NoError(t, err)
	t.Cleanup(func() { shop.stop(); _ = shop.db.Close() })
	shop.boot()
	w.lose(func() { shop.publish(payments, run("a", 2, 3)...) })
	w.pass(30 * time.Second)
	require.Equal(t, run("a", 1, 3), byKey(w.bookedBy("bank"))["a"])
}

func TestALabelCopiedToAnotherTopicHoldsNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	shop, bank := w.publisher(), w.subscriber("bank")
	shop.publish(refunds, run("a", 1, 2)...)
	log, _ := w.transport.state()
	w.transport.carry(carried{topic: payments.Name(), msg: log[1].msg, cause: delivered}) // as a stream processor does
	w.pass(2 * time.Second)
	require.Equal(t, []payment{{"a", 2}}, w.bookedBy("bank"))
	require.Contains(t, fmt.Sprint(bank.status().Notes), "cannot be checked for loss")
}

func TestAResendKeepsTheOrderAndIsNotHealedAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	bank := w.subscriber("bank")
	w.lose(func() { bank.publish(payments, run("a", 1, 2)...) })
	bank.publish(payments, payment{"a", 3})
	result, err := bank.Router.Admin().Resend(context.Background(), admin.Window{}, admin.Bulk{})
	require.NoError(t, err)
	require.Equal(t, 2, result.Done)
	w.pass(30 * time.Second)
	require.Equal(t, run("a", 1, 3), w.bookedBy("bank"))
	require.Zero(t, w.resent())
}

func TestAResentMessageStillWaitsForOneThatHasLeftTheHistory(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	shop, bank := w.publisher(), w.subscriber("bank")
	bank.crash()
	w.lose(func() {
		shop.publish(payments, payment{"a", 1})
		w.skip(6 * 24 * time.Hour)
		shop.publish(payments, payment{"a", 2}, payment{"b", 1})
	})
	w.skip(2 * 24 * time.Hour)
	require.NoError(t, shop.Router.Store().Clean(context.Background(), "shop", store.Retention{}))
	bank.boot()
	w.pass(40 * time.Second)
	bank.RequirePoison("bank", "1 that service shop sent")
	require.Equal(t, []payment{{"b", 1}}, w.bookedBy("bank"))
}

func TestAFalseOrDamagedLetterStopsNoHealing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	shop, bank := w.publisher(), w.subscriber("bank")
	shop.publish(payments, payment{"a", 1})
	w.pass(15 * time.Second)
	log := func(s *service) int64 {
		id, err := strconv.ParseInt(strings.TrimPrefix(s.healer.Name(), "healing-"), 36, 64)
		require.NoError(t, err)
		return id
	}
	const answer = `{"from":%d,"to":%d,"service":"shop","answers":[{"handler":"bank","asked":%d,"now":9000000000000000,%s}]}`
	for _, part := range []string{`"since":9000000000000000`, `"void":"Af7//////////z8"`, `"void":"!"`, `"lost":[{}]`, `"missing":-1`} {
		bank.healer.Hear(context.Background(), fmt.Appendf(nil, answer, log(shop), log(bank), bank.Now().UnixMicro(), part))
	}
	for _, letter := range []string{"", "null", "[]", `{"service":"x","questions":[{"route":{"address":"payments"},"of":{"%d":{"want":-1,"since":1}}}]}`,
		`{"service":"x","questions":[{"route":{"address":"payments"},"of":{"%d":{"want":8,"awaited":"Af7//////////z8","since":9000000000000000}}}]}`} {
		shop.healer.Hear(context.Background(), []byte(strings.ReplaceAll(letter, "%d", fmt.Sprint(log(shop)))))
	}
	w.pass(time.Second)
	w.lose(func() { shop.publish(payments, payment{"a", 2}) })
	shop.publish(payments, payment{"a", 3})
	w.pass(40 * time.Second)
	require.Equal(t, run("a", 1, 3), w.bookedBy("bank"))
}

func TestTwoDatabasesThatShareAQueueDoNotHealEachOthersShare(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	shop, bank := w.publisher(), w.subscriber("bank")
	w.lose(func() { shop.publish(payments, payment{"a", 1}) }) // the twin has taken it
	for range 5 {
		bank.healer.Hear(context.Background(), []byte(`{"from":7,"service":"bank","questions":[{"handler":"bank"}]}`))
		w.pass(10 * time.Second)
	}
	require.Zero(t, w.resent())
	require.Equal(t, []string{"unchecked"}, bank.concerns())
}
