package testshop

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/pgxrouter"
)

// An Event is what the shop's topic carries.
type Event struct {
	N int `json:"n"`
}

// Publish commits one event.
func (s *Shop) Publish(r *router.Router, n int, opts ...outbox.Option) {
	s.Helper()
	s.InOwnTx(func(tx outbox.Tx) error { return s.Topic.Publish(s.Context(), r, tx, Event{n}, opts...) })
}

// PublishAll commits the events 0 to n-1 in one transaction. Opts may be nil.
func (s *Shop) PublishAll(r *router.Router, n int, opts func(n int) []outbox.Option) {
	s.Helper()
	s.InOwnTx(func(tx outbox.Tx) error {
		for i := range n {
			var options []outbox.Option
			if opts != nil {
				options = opts(i)
			}
			if err := s.Topic.Publish(s.Context(), r, tx, Event{i}, options...); err != nil {
				return err
			}
		}
		return nil
	})
}

// Record writes a handler's effect in its transaction. The table has no unique index, so a doubled effect shows.
func Record(ctx context.Context, tx *sql.Tx, handler string, n int) error {
	insert := fmt.Sprintf("INSERT INTO effects (handler, n) VALUES ('%s', %d)", handler, n)
	if native, ok := pgxrouter.TxFrom(ctx); ok {
		_, err := native.Exec(ctx, insert)
		return err
	}
	_, err := tx.ExecContext(ctx, insert)
	return err
}

// Recorder is a handler that only has its effect.
func Recorder(handler string) func(context.Context, *sql.Tx, Event) error {
	return func(ctx context.Context, tx *sql.Tx, e Event) error { return Record(ctx, tx, handler, e.N) }
}

// Effects returns what a handler has committed, in ascending order.
func (s *Shop) Effects(handler string) []int {
	s.Helper()
	return s.Numbers("SELECT n FROM effects WHERE handler = '" + handler + "' ORDER BY n")
}

// Expect waits for as many effects as want has, and compares them.
func (s *Shop) Expect(handler string, want ...int) {
	s.Helper()
	testenv.Eventually(s, fmt.Sprintf("%d effects of %s", len(want), handler), func() bool { return len(s.Effects(handler)) >= len(want) })
	require.Equal(s, want, s.Effects(handler))
}
