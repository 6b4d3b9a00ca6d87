package store_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/store"
)

func TestCleanGetsPastTheRecordsThatItKeeps(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		// 700 records share each time, which is more than a page. Another service's history needs the oldest 10,500.
		longAgo := time.UnixMicro(1)
		in.Stored().RecordCrowd("shop", "books", "paid", teststore.Crowd{Size: 11500, Start: longAgo, Step: time.Microsecond, Together: 700})
		in.Stored().SendCrowd("till", "paid", teststore.Crowd{Size: 10500, Start: longAgo})
		clean := func() int {
			require.NoError(t, in.Store.Clean(t.Context(), "shop", store.Retention{}))
			return in.Stored().Recorded().Count()
		}
		require.Equal(t, 11500, clean(), "one clean-up reads only so many")
		require.Equal(t, 10500, clean(), "the next goes on from there")
		for n := range 10 {
			in.Stored().Sent().WithID(fmt.Sprint("m", n)).Delete()
		}
		require.Equal(t, 10490, clean(), "and the one after starts again")
	})
}
