package saga_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/router/routertest"
)

func TestAnOperatorCannotCancelWhatASagaDependsOn(t *testing.T) {
	s := onSQLite(t)
	s.withCheckout()
	s.refusals.Store("charge", true)
	s.pause("reserve.undo")
	routertest.Deliver(s.Harness, Placed, order)
	d := s.require("checkout", admin.SagaUndoing)

	for handler, why := range map[string]string{"reserve.undo": "it undoes a step", d.Saga: "a reply or a timer of a saga"} {
		waiting, err := s.admin.Waiting(t.Context(), admin.WaitingFilter{Handler: handler})
		require.NoError(t, err)
		require.NotEmpty(t, waiting.Items, handler)
		_, err = s.admin.CancelRun(t.Context(), handler, waiting.Items[0].ID)
		require.ErrorIs(t, err, admin.ErrRefused)
		require.ErrorContains(t, err, why)
	}
}
