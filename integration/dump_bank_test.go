package integration_test

import (
	"context"
	"database/sql"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/testkeys"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/saga"
)

// bankSince is the first schema version whose dumps have the bank.
const bankSince = 2

// bank is a second service in the shop's database. It has what the first schema cannot store:
// sagas, sealed data, a schedule, a deadline, a job and an erasure.
type bank struct{ *dumped }

var (
	charged = router.NewTopic[string]("card.charged")
	closed  = router.NewTopic[string]("hour.closed")
	// The topics of "card" are sealed, and those of "cash" are not.
	sagas = []string{"card", "cash"}
)

type transfer struct{ Order, Receipt string }

func given(name string) router.Topic[transfer] { return router.NewTopic[transfer](name + ".given") }

func (s *dumped) bank() bank {
	beside := *s.Shop
	return bank{&dumped{Shop: &beside, skew: s.skew}}
}

func (b bank) open() {
	sealed := map[string]string{"card.charged": "require", "card.given": "require", "card.hold": "require", "card.release": "require"}
	b.Config = router.Config{
		Service: "bank", Database: router.DatabaseConfig{Driver: b.Database.Driver}, Encryption: router.EncryptionConfig{Topics: sealed},
	}
	r := b.Router(router.WithKeys(testkeys.New("k1")))
	instance.Of(r.Store()).Advance(b.skew)
	b.r = r

	charged.Handle(r, "books", func(_ context.Context, _ *sql.Tx, text string) error {
		if b.buggy && text != "erased" {
			return middleware.Permanent(errBug)
		}
		return b.record(text)
	})
	closed.Schedule(r, "hourly", "0 * * * *", func(time.Time) string { return "tick" })
	closed.Handle(r, "report", func(_ context.Context, _ *sql.Tx, text string) error { return b.record(text) })
	for _, name := range sagas {
		b.addSaga(name)
	}
}

// addSaga holds funds, and releases them because no approval comes.
func (b bank) addSaga(name string) {
	sg := saga.New[transfer](b.r, name)
	saga.Start(sg, given(name), func(t transfer) string { return t.Order }, func(_ context.Context, s *saga.Instance[transfer], t transfer) error {
		s.State = t
		return nil
	})
	hold := saga.NewAction(name+"-hold", router.NewTopic[transfer](name+".hold"), router.NewTopic[transfer](name+".release"))
	saga.Step(sg, hold, wait, func(t transfer) transfer { return t })
	saga.Wait(sg, "approval", wait)
	hold.Handle(b.r,
		func(_ context.Context, _ *sql.Tx, t *transfer) error { t.Receipt = "R-" + t.Order; return nil },
		func(_ context.Context, _ *sql.Tx, t transfer) error { return b.record(name + " released " + t.Receipt) })
}

func (b bank) charge(id string, opts ...outbox.Option) {
	_, err := charged.Send(b.Context(), b.r, id, append(opts, outbox.ID(id))...)
	require.NoError(b, err)
}

func (b bank) startSagas() {
	for _, name := range sagas {
		_, err := given(name).Send(b.Context(), b.r, transfer{Order: "A"})
		require.NoError(b, err)
	}
}

func (b bank) awaitSagas(status admin.SagaStatus, step string) {
	for _, name := range sagas {
		testenv.Eventually(b, "saga "+name, func() bool {
			page, err := b.r.Admin().Sagas(b.Context(), admin.SagaFilter{Saga: name, Status: status})
			require.NoError(b, err)
			return len(page.Items) == 1 && (step == "" || page.Items[0].Step == step)
		})
	}
}

func (b bank) awaitRows(n int) {
	b.Stored().Queued().OfService("bank").Await(n)
}

func (b bank) populate() {
	ctx := b.Context()
	b.buggy = true
	b.open()
	defer b.Start(b.r)()
	operator := b.r.Admin().As("operator")
	testenv.Eventually(b, "the schedule", func() bool { return operator.PauseCron(ctx, "hourly") == nil })
	b.startSagas()
	b.charge("erased", outbox.Key("ann"))
	b.charge("sealed")
	b.charge("dropped")
	b.charge("late", outbox.After(wait), outbox.DeadlineAfter(wait+time.Minute))
	b.awaitSagas(admin.SagaRunning, "approval")
	b.awaitRows(3) // two timers and the delayed message

	_, err := operator.Discard(ctx, admin.Selection{IDs: []int64{b.entry("dropped").ID}}, admin.Bulk{})
	require.NoError(b, err)
	_, err = operator.Erase(ctx, admin.Erasure{Key: "ann"})
	require.NoError(b, err)
}

func (b bank) requireWhole() {
	ctx, a := b.Context(), b.r.Admin()
	for id, want := range map[string]admin.State{"erased": admin.Erased, "sealed": admin.Dead, "dropped": admin.Discarded, "late": admin.Scheduled} {
		logs, err := a.Trace(ctx, id)
		require.NoError(b, err, id)
		assert.Equal(b, want, logs[0].State, id)
	}
	jobs, err := a.Jobs(ctx, 0, 0)
	require.NoError(b, err)
	require.Len(b, jobs, 1)
	assert.Equal(b, admin.JobFinished, jobs[0].State)
	schedules, err := a.CronSchedules(ctx)
	require.NoError(b, err)
	require.Len(b, schedules, 1)
	assert.Equal(b, "operator", schedules[0].PausedBy)
	b.awaitSagas(admin.SagaRunning, "approval")
}

func (b bank) drain() {
	ctx := b.Context()
	require.NoError(b, b.r.Admin().ResumeCron(ctx, "hourly"))
	require.NoError(b, b.r.Poison().Replay(ctx, b.entry("sealed").ID))
	b.skew += 2 * wait
	b.open()
	defer b.Start(b.r)()
	b.charge("erased") // the inbox still knows it
	b.startSagas()     // and each saga knows its start
	b.awaitSagas(admin.SagaUndone, "")

	var effects []string
	testenv.Eventually(b, "a tick", func() bool { effects = append(effects, b.takeEffects()...); return slices.Contains(effects, "tick") })
	b.awaitRows(0)
	effects = slices.DeleteFunc(append(effects, b.takeEffects()...), func(e string) bool { return e == "tick" })
	require.ElementsMatch(b, []string{"sealed", "card released R-A", "cash released R-A"}, effects)
	open, err := b.r.Poison().List(ctx, poison.Filter{})
	require.NoError(b, err)
	require.Len(b, open, 1)
	assert.Equal(b, poison.PastDeadline, open[0].Reason)
}
