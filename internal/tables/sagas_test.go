package tables_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
)

func TestTheRequestOfASagaThatHasJustExpiredHasNotFailed(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		readEarlier := tables.Saga{
			SagaRef:  tables.SagaRef{Service: "shop", Saga: "checkout", ID: "gone"},
			Progress: tables.SagaProgress{Request: &tables.SagaRequest{MessageID: "abort"}},
		}
		waits, err := tables.Sagas.RequestWaits(t.Context(), in.DB.Pool(), readEarlier)
		require.NoError(t, err)
		require.True(t, waits)
	})
}
