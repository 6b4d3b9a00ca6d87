//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/millrace-go/millrace/internal/servers"
)

// measureFailover promotes a PostgreSQL replica while the service is quiet, or under load.
// The clock runs from the promotion until new orders have taken effect.
func measureFailover(ctx context.Context, underLoad bool, seed uint64, dir string) (took time.Duration, err error) {
	pair, err := servers.StartPair(ctx)
	defer func() { err = errors.Join(err, pair.Stop()) }()
	if err != nil {
		return 0, err
	}
	st, err := newStage(ctx, spec{Service: "shop", Driver: "postgres", DSN: pair.URL(), Seed: seed, Work: 10 * time.Millisecond}, dir)
	if err != nil {
		return 0, err
	}
	defer st.close()
	if err := st.createTables(20); err != nil {
		return 0, err
	}
	if err := st.start(); err != nil {
		return 0, err
	}
	if err = st.load(10); err == nil && !underLoad {
		err = st.drain()
	}
	if err != nil {
		return 0, err
	}

	if err := pair.FailOver(ctx); err != nil {
		return 0, err
	}
	since := time.Now()
	st.db.SetMaxIdleConns(0) // the judge must not read the old primary
	if err := errors.Join(st.allow(1), st.drain()); err != nil {
		return 0, err
	}
	took = time.Since(since)
	v, err := st.finish()
	if err == nil && v.violations != (violations{}) {
		err = fmt.Errorf("%+v", v)
	}
	if err == nil && took > recoveryLimit {
		err = fmt.Errorf("recovery took %v, which is more than %v", took, recoveryLimit)
	}
	return took, err
}
