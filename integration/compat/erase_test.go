//go:build integration

package compat_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/router"
)

func TestTheReleaseCannotResendAnErasedMessage(t *testing.T) {
	release := buildService(t, strings.TrimSpace(output(t, "./release.sh")))
	testenv.EachDatabase(t, func(t *testing.T, db testenv.Database) {
		s := newShop(t, db, "sql")
		old := s.start(release, "release")
		old.ask("quiet")
		finish := func() {
			s.await("empty queues", func() bool { return old.ask("waiting") == 0 && s.unhandled("") == 0 })
		}
		s.publish(old, "flaky", "ann")
		s.publish(old, "poison", "ann")
		s.publish(old, "plain", "bob")
		s.await("two poison entries", func() bool { return old.ask("poison") == 2 })
		old.ask("repair")
		old.ask("replay")
		finish()

		cfg, err := router.LoadConfig(s.config)
		require.NoError(t, err)
		today, err := router.New(t.Context(), cfg, s.db, router.WithLogger(testenv.Logger(t)))
		require.NoError(t, err)
		defer today.Close()
		require.True(t, db.Dump(t).Has("needs a replay"))
		s.await("the last rows to leave their queues", func() bool {
			result, err := today.Admin().Erase(t.Context(), admin.Erasure{Key: "ann"})
			require.NoError(t, err)
			return len(result.Left) == 0
		})
		require.False(t, db.Dump(t).Has("needs a replay"))

		require.Equal(t, []int{0, 0, 1}, []int{old.ask("resend", "ann/1"), old.ask("resend", "ann/2"), old.ask("resend", "bob/1")})
		require.Equal(t, 1, old.ask("trace", "ann/2"), "the release reads an erased entry")
		require.Zero(t, old.ask("replay"))
		old.ask("duplicate", "ann")
		finish()
		old.ask("stop")
		old.exit()
		s.requireEachEffectOnce()
	})
}
