//go:build integration

package compat_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
)

// The release and today's code share one database under traffic: first in a deploy, and then in its rollback.
// Every new migration, and every change to what is stored or sent, must pass this.
func TestRollingDeployAndRollback(t *testing.T) {
	release := strings.TrimSpace(output(t, "./release.sh"))
	releaseBinary, todayBinary := buildService(t, release), buildService(t, "../..")

	for _, transport := range testenv.Transports() {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			testenv.EachDatabase(t, func(t *testing.T, db testenv.Database) {
				s := newShop(t, db, transport)
				old := s.start(releaseBinary, "release")
				s.leaveTrouble(old)
				s.requireSchemaOf(release)

				next := s.start(todayBinary, "today")
				s.requireSchemaOf("../..")
				s.handOver(old, next)
				s.leaveTrouble(next)

				old = s.start(releaseBinary, "rollback")
				s.handOver(next, old)

				old.ask("quiet")
				s.await("every order to take effect", func() bool { return s.unhandled("") == 0 })
				s.await("empty queues", func() bool { return old.ask("waiting") == 0 })
				old.ask("stop")
				old.exit()
				s.requireEachEffectOnce()
				s.requireKeysInOrder()
			})
		})
	}
}

// Each kind of trouble has a key of its own, which is named after the kind and the instance that leaves it.
var troubles = []string{"retry", "outage", "poison"}

// leaveTrouble makes an instance that runs alone store a message in each state.
func (s *shop) leaveTrouble(from *instance) {
	from.ask("break")
	s.publish(from, "plain", from.key("done"))
	for _, kind := range troubles {
		s.publish(from, kind, from.key(kind))
		s.publish(from, "plain", from.key(kind)) // the ordered handler must keep this one waiting
	}
	s.awaitFailures(from, from, troubles...)
	s.await("two poison entries", func() bool { return from.ask("poison") == 2 })
	s.await("an order that is done", func() bool { return s.unhandled(from.key("done")) == 0 })
}

// handOver lets two instances work side by side. Then it stops the first, and the second finishes what that one left.
func (s *shop) handOver(from, to *instance) {
	for _, kind := range troubles {
		s.publish(to, "plain", from.key(kind))
	}
	s.await("both handlers of each instance to take orders from the other", func() bool {
		return s.handledAcross(from, to) && s.handledAcross(to, from)
	})

	// A stopped instance can still publish, so only the other one can forward these.
	from.ask("stop")
	s.publish(from, "plain", from.key("unsent"))
	s.publish(from, "delayed", from.key("unsent"))
	from.exit()

	to.ask("duplicate", from.key("done"))
	s.publish(to, "plain", from.key("done"))
	s.awaitFailures(to, from, "retry", "outage")
	to.ask("repair")
	require.Equal(s, 2, to.ask("replay"), "the poison entries that %s replayed", to.name)
	for _, kind := range append([]string{"done", "unsent"}, troubles...) {
		s.await(to.name+" to finish "+from.key(kind), func() bool { return s.unhandled(from.key(kind)) == 0 })
	}
}

func (s *shop) awaitFailures(in, leftBy *instance, kinds ...string) {
	for _, kind := range kinds {
		key := leftBy.key(kind)
		s.await("both handlers of "+in.name+" to fail on "+key, func() bool { return in.ask("failed", key) == 2 })
	}
}
