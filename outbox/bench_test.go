package outbox_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/store"
)

func BenchmarkAdd(b *testing.B) {
	db := testenv.NewDatabase(b, "sqlite").Open(b)
	st, err := store.New(b.Context(), db, store.Config{Driver: "sqlite"})
	require.NoError(b, err)
	box, err := outbox.New(b.Context(), st, outbox.Config{Service: "shop"})
	require.NoError(b, err)
	tx, err := db.BeginTx(b.Context(), nil)
	require.NoError(b, err)
	defer tx.Rollback()
	payload := make([]byte, 256)
	b.ReportAllocs()
	for b.Loop() {
		require.NoError(b, box.Add(b.Context(), tx, topic, outbox.NewMessage(payload)))
	}
}
