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

	require.Regexp(t, `(?s)Saga transfer has 2 stuck instances.*transfer +- +- +2 `, b.run(0, "status"))
	require.Regexp(t, `transfer +T1 +stuck +debit .*closed\\x1b`, b.run(0, "saga list --status stuck"))
	first := read[admin.Page[admin.SagaInstance]](b, 0, "saga list --limit 1")
	second := read[admin.Page[admin.SagaInstance]](b, 0, "saga list --limit 1 --after "+first.Next)
	require.ElementsMatch(t, []string{"T1", "T2"}, []string{first.Items[0].ID, second.Items[0].ID})
	require.Contains(t, b.run(0, "saga list --idle 1d"), "None.")
	b.run(exitUsage, "saga list --idle soon")
	require.Regexp(t, `(?s)approval did not come in time.*State, version 1\n  200\n.*debit +stuck +1 .*PAY:2 +start`, b.run(0, "saga show transfer T2"))
	b.run(exitNotFound, "saga show transfer T3")

	b.run(0, "saga retry-undo transfer T1 debit")
	b.run(exitRefused, "saga mark-undone transfer T2 debit") // not confirmed
	b.run(0, "saga mark-undone transfer T2 debit --yes")
	await(admin.SagaUndone, 1)
	require.Equal(t, admin.SagaUndone, read[admin.SagaDetail](b, 0, "saga show transfer T2").Status)
	require.Regexp(t, `(?s)ops +marked as undone.*ops +retried an undo`, b.run(0, "audit"))
}
