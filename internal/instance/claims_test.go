package instance_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
)

func TestAClaimHasOneOwnerUntilItIsReleasedOrItsProcessDies(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, database testenv.Database) {
		dying, db := teststore.Open(t, database, 0), teststore.Open(t, database, 0)
		owner, peer := instance.Of(dying.Store).NewClaims(time.Hour), instance.Of(db.Store).NewClaims(time.Hour)
		take := func(c *instance.Claims, ids ...int64) []bool {
			got, err := c.Take(t.Context(), ids...)
			require.NoError(t, err)
			return got
		}
		require.Equal(t, []bool{true, false, true}, take(owner, 1, 1, 2))
		require.Equal(t, []bool{false}, take(owner, 1))
		require.Equal(t, []bool{false, true, false}, take(peer, 2, 3, 1))
		owner.Release(t.Context(), 1)
		require.Equal(t, []bool{true, false}, take(peer, 1, 2))

		instance.Of(db.Store).Advance(2 * time.Hour)
		require.Equal(t, []bool{true}, take(peer, 2))
		owner.Release(t.Context(), 2)
		require.Equal(t, []bool{false}, take(owner, 2), "a late release must leave the new owner's claim")
	})
}

func TestAClaimIsRenewed(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, database testenv.Database) {
		db := teststore.Open(t, database, 0)
		claims := instance.Of(db.Store).NewClaims(100 * time.Millisecond)
		_, err := claims.Take(t.Context(), 1)
		require.NoError(t, err)
		defer claims.Release(t.Context(), 1)
		first := db.Stored().ClaimsEnd()
		testenv.Eventually(t, "three more leases", func() bool { return db.Stored().ClaimsEnd().Sub(first) > 300*time.Millisecond })
	})
}
