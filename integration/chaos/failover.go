//go:build unix

package main

import (
	"fmt"
	"time"

	"github.com/millrace-go/millrace/internal/servers"
)

// A failover scenario promotes a PostgreSQL replica while the service is quiet, or under load.
type failover struct {
	underLoad bool
	took      time.Duration
}

func (f *failover) String() string {
	if f.underLoad {
		return "under load"
	}
	return "while quiet"
}

func (f *failover) row() string { return fmt.Sprintf("%.1fs", f.took.Seconds()) }

func (f *failover) play(t tester, seed uint64) {
	pair := started(servers.StartPair(t.Context()))(t)
	st := newStage(t, spec{Service: "shop", Driver: "postgres", DSN: pair.URL(), Seed: seed, Work: 10 * time.Millisecond})
	st.open(20)
	st.load(10)
	if !f.underLoad {
		st.drain()
	}
	must(t, pair.FailOver(st.ctx))
	st.db.SetMaxIdleConns(0) // the judge must not read the old primary
	f.took = st.catchUp()
	requireQuick(t, "the promotion", f.took)
	st.finish().require(t)
}
