//go:build integration

package sqldb_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
)

func TestTimeFollowsAServerWhoseClockJumps(t *testing.T) {
	t.Parallel()
	in := teststore.Open(t, testenv.NewDatabase(t, "mysql"), 1)
	for _, off := range []time.Duration{10 * time.Minute, -10 * time.Minute} {
		at := time.Now().Add(off)
		in.Do("SET timestamp = $1", at.Unix()) // the clock of the pool's one session
		_, err := tables.Chores.Start(t.Context(), in.DB.DB, "any", time.Hour)
		require.NoError(t, err)
		require.WithinDuration(t, at, in.DB.Time(), 2*time.Minute)
	}
}
