package teststore_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
)

// Benchmarks use these crowds, and CI runs no benchmark.
func TestMillraceReadsTheCrowds(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		stored := in.Stored()
		crowd := teststore.Crowd{First: 1_000_000, Size: 200, Start: time.Now().Add(-time.Hour), Step: time.Millisecond, Payload: []byte("{}"), Linked: true}
		stored.SendCrowd("shop", "paid", crowd)
		stored.RecordCrowd("shop", "books", "paid", crowd)
		stored.QueueCrowd("shop", "paid", crowd)
		stored.SagaCrowd("shop", "checkout", 200, crowd)
		stored.Sent().Analyze()
		assert.Equal(t, 200, stored.Recorded().By("shop", "books").Count())

		operator, err := admin.New(t.Context(), in.Store, admin.Config{Service: "shop"})
		require.NoError(t, err)
		logs, err := operator.Trace(t.Context(), "m1000042")
		require.NoError(t, err)
		assert.Len(t, logs[0].Caused, 1)
		status, err := operator.Status(t.Context())
		require.NoError(t, err)
		assert.EqualValues(t, 100, status.Outbox.Scheduled)
		assert.EqualValues(t, 1, status.Sagas[0].Stuck)
	})
}
