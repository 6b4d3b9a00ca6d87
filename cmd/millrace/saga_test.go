package main

import (
	"context"
	"database/sql"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/saga"
)

func TestOperatorFindsAStuckSagaAndMovesItOn(t *testing.T) {
	b := sqliteBank(t)
	r := b.Router()
	debit := saga.NewAction("debit", router.NewTopic[int]("debit"), router.NewTopic[int]("debit.undo"))
	debit.Handle(r, func(context.Context, *sql.Tx, *int) error { return nil }, func(context.Context, *sql.Tx, int) error { return saga.Refuse("closed\x1b[2J") })
	transfer := saga.New[int](r, "transfer")
	saga.Start(transfer, b.topic, func(n int) string { return fmt.Sprint("T", n) }, func(_ context.Context, s *saga.Instance[int], n int) error {
		s.State = 100 * n
		return nil
	})
	saga.Step(transfer, debit, time.Hour, func(n int) int { return n })
	saga.Wait(transfer, "approval", time.Millisecond)
	b.Start(r)
	b.pay(1, 2)
	await := func(status admin.SagaStatus, n int) {
		testenv.Eventually(t, string(status), func() bool {
			page, err := r.Admin().Sagas(t.Context(), admin.SagaFilter{Status: status})
			return err == nil && len(page.Items) == n
		})
	}
	await(admin.SagaStuck, 2)

	require.Regexp(t, `(?s)Saga transfer has 2 stuck instances.*transfer +- +- +2\n`, b.run(0, "status"))
	require.Regexp(t, `transfer +T1 +stuck +debit .*closed\\x1b`, b.run(0, "saga list --status stuck"))
	first := read[admin.Page[admin.SagaInstance]](b, 0, "saga list --limit 1")
	second := read[admin.Page[admin.SagaInstance]](b, 0, "saga list --limit 1 --after "+first.Next)
	require.ElementsMatch(t, []string{"T1", "T2"}, []string{first.Items[0].ID, second.Items[0].ID})
	for _, filter := range []string{"--idle 1d", "--saga transfers", "--status completed"} {
		require.Contains(t, b.run(0, "saga list "+filter), "No match")
	}
	b.run(exitUsage, "saga list --idle soon")
	require.Regexp(t, `(?s)approval did not come in time.*State, version 1\n  200\n.*debit +stuck +1 .*PAY:2 +start`, b.run(0, "saga show transfer T2"))
	b.run(exitNotFound, "saga show transfer T3")

	require.Regexp(t, `(?s)messages: .*refused.*Instance T1 of saga transfer in \S+ is stuck.*! debit.undo \S+: the undo of debit was refused: closed\\x1b`, b.run(0, "follow T1"))
	require.Contains(t, b.run(exitRefused, "saga give-up transfer T1 --yes"), "is stuck, and not running")
	b.run(0, "saga retry-undo transfer T1 debit")
	b.run(exitRefused, "saga mark-undone transfer T2 debit") // not confirmed
	b.run(0, "saga mark-undone transfer T2 debit --yes")
	await(admin.SagaUndone, 1)
	require.Equal(t, admin.SagaUndone, read[admin.SagaDetail](b, 0, "saga show transfer T2").Status)
	require.Regexp(t, `(?s)ops +marked as undone.*ops +retried an undo`, b.run(0, "audit"))
}

func TestOperatorEndsInstancesThatWait(t *testing.T) {
	b := sqliteBank(t)
	r := b.Router()
	sale := saga.New[int](r, "sale")
	saga.Start(sale, b.topic, func(n int) string { return fmt.Sprint("S", n) }, func(_ context.Context, s *saga.Instance[int], _ int) error {
		s.SetTimer("leave", time.Hour)
		return nil
	})
	sale.OnTimer("leave", func(_ context.Context, s *saga.Instance[int]) error { s.End(); return nil })
	stop := b.Start(r)
	b.pay(1, 4)
	b.AwaitStatus(r, "four instances", func(s admin.Status) bool { return len(s.Sagas) == 1 && s.Sagas[0].Running == 4 })
	for _, wrong := range []string{"sale", "sale S1 --all", "sale S1 --idle 1d", "sale --all --idle 0"} {
		b.run(exitUsage, "saga give-up --yes "+wrong)
	}
	b.run(0, "saga fire-timer sale S1 leave --yes")
	b.AwaitStatus(r, "the timer", func(s admin.Status) bool { return s.Sagas[0].Running == 3 })
	stop()

	b.run(exitRefused, "saga give-up sale S2")
	b.run(0, "saga give-up sale S2 --yes")
	require.Contains(t, b.run(0, "saga give-up sale S2 --yes"), "Already done")
	require.Contains(t, b.run(exitRefused, "saga fire-timer sale S2 leave --yes"), "which still waits")
	require.Regexp(t, `S2 +running .*ops asked to give up and undo`, b.run(0, "saga list"))
	require.NotContains(t, b.run(0, "saga show sale S2"), "paused")
	b.run(0, "pause sale")
	require.Contains(t, b.run(0, "saga show sale S2"), "waits for handler sale, which is paused")
	require.Contains(t, b.run(0, "saga give-up sale --all --dry-run"), "would ask 2 instances of sale to give up and undo (2 running)")
	b.run(exitRefused, "saga give-up sale --all")
	require.Contains(t, b.run(0, "saga give-up sale --all --yes"), "0 carried out, 0 failed, 2 still waiting, handler sale is paused")
}
