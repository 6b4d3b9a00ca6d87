//go:build integration

package main

import (
	"fmt"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/testenv"
)

// Promise: Data is exact.
func TestRelativeTimesCountOnTheDatabasesClock(t *testing.T) {
	t.Parallel()
	for _, off := range []time.Duration{-10 * time.Minute, 10 * time.Minute} {
		t.Run(off.String(), func(t *testing.T) {
			t.Parallel()
			db := testenv.NewDatabase(t, "mysql")
			dsn, err := mysql.ParseDSN(db.DSN)
			require.NoError(t, err)
			dsn.Params = map[string]string{"timestamp": fmt.Sprint(time.Now().Add(off).Unix())} // MySQL stops the session's clock there
			db.DSN = dsn.FormatDSN()
			b := newBank(t, db, "{kind: sql}")
			b.start()()
			stop := b.Start(b.Router())
			b.pay(1, 3)
			b.await("three waiting", func(h admin.HandlerStatus) bool { return h.Backlog == 3 })
			stop()
			b.Stored().Queued().Delete()

			assert.Contains(t, b.run(0, "reconcile"), "Nothing is missing", "they may be under way")
			assert.Contains(t, b.run(0, "resend --dry-run --until 5m"), "would resend 0 messages")
			assert.Contains(t, b.run(exitAttention, "reconcile --since 5m --until 0s"), "3 messages missing")
		})
	}
}
