package store_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/store"
)

func TestCleanGetsPastTheRecordsThatItKeeps(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		// 700 records share each time, which is more than a page. Another service's history needs the oldest 10,500.
		in.Do("CREATE TABLE digits (d integer)")
		in.Do("INSERT INTO digits VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9)")
		const numbers = " FROM (SELECT a.d + 10*b.d + 100*c.d + 1000*e.d + 10000*f.d AS n FROM digits a, digits b, digits c, digits e, digits f WHERE f.d < 2) numbers"
		id := in.DB.Pick("CAST(n AS BINARY)", "n::text::bytea", "CAST(CAST(n AS TEXT) AS BLOB)")
		in.Do("INSERT INTO millrace_inbox (msg_id, service, handler, topic, outcome, handled_at) SELECT " + id + ", 'shop', 'books', 'paid', 'handled', 1 + n - n % 700" + numbers + " WHERE n < 11500")
		in.Do("INSERT INTO millrace_history (service, sent_at, id, created_at, topic, msg_id, metadata, payload) SELECT 'till', 1, n, 1, 'paid', " + id + ", '', ''" + numbers + " WHERE n < 10500")
		clean := func() int {
			require.NoError(t, in.Store.Clean(t.Context(), "shop", store.Retention{}))
			return in.Count("millrace_inbox")
		}
		require.Equal(t, 11500, clean(), "one clean-up reads only so many")
		require.Equal(t, 10500, clean(), "the next goes on from there")
		in.Do("DELETE FROM millrace_history WHERE id < 10")
		require.Equal(t, 10490, clean(), "and the one after starts again")
	})
}
