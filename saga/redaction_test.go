package saga_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/redact"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/routertest"
	"github.com/millrace-go/millrace/saga"
)

func TestAReasonIsCleanedAndAStateIsOnlyShownMasked(t *testing.T) {
	t.Parallel()
	const card = "4242424242424242"
	breaksJSON := func(text string) string { return redact.Cards(text)[1:] }
	s := shopOn(t, routertest.New(t, router.Config{}, router.WithRedaction(redact.Hooks{Errors: redact.Cards, Display: breaksJSON})))
	checkout := saga.New[Checkout](s.Router, "checkout")
	saga.Start(checkout, Placed, byID, func(_ context.Context, in *saga.Instance[Checkout], _ Order) error {
		in.State.Receipt = card
		in.Undo("stolen: " + card)
		return nil
	})
	undone := make(chan []string, 1)
	checkout.OnUndone(func(_ context.Context, in *saga.Instance[Checkout]) error {
		undone <- []string{in.Reason(), in.State.Receipt}
		return nil
	})
	routertest.Deliver(s.Harness, Placed, order)

	shown := s.require("checkout", admin.SagaUndone)
	require.Len(t, undone, 1)
	assert.Equal(t, []string{"stolen: [card ****4242]", card}, <-undone)
	assert.JSONEq(t, `"\"Order\":{\"ID\":\"\",\"Cents\":0},\"Receipt\":\"[card ****4242]\"}"`, string(shown.State))
}

// A guard holds its command in base64, where no hook would find anything.
func TestAGuardIsNotShownAsAnInstance(t *testing.T) {
	s := onSQLite(t)
	s.withCheckout()
	routertest.Deliver(s.Harness, Placed, order)
	s.require("checkout", admin.SagaCompleted)

	guard, token := s.Stored().SagaOtherThan("checkout")
	_, err := s.admin.Saga(t.Context(), guard, token)
	assert.ErrorIs(t, err, admin.ErrNotFound)
}
