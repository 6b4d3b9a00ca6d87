package integration_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/testshop"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
)

// The dumps hold these values, so they cannot change.
const (
	wait      = time.Hour // of the delay, the later attempt and the first check
	binaryKey = "k\x00\xff"
	note      = "naïve \x00\xff"
)

var (
	paid    = router.NewTopic[[]byte]("order.paid")
	shipped = router.NewTopic[[]byte]("order.shipped")
	errBug  = errors.New("the ledger has a bug")
)

func payload(id string) []byte {
	if id == "large" { // the poison store cuts it in two
		return append(make([]byte, 256<<10), id...)
	}
	return []byte("\x00\xff" + id)
}

// dumped is the shop whose database is dumped.
type dumped struct {
	*testshop.Shop
	r     *router.Router
	skew  time.Duration
	buggy bool

	mu      sync.Mutex
	effects []string
}

func newDumped(t *testing.T, driver string) *dumped {
	return &dumped{Shop: testshop.New(t, testenv.NewDatabase(t, driver), "sql")}
}

func (s *dumped) open() {
	s.Config = router.Config{
		Service: "shop", Database: router.DatabaseConfig{Driver: s.Database.Driver},
		Retry:    router.RetryConfig{Attempts: 1, Later: []time.Duration{wait}},
		Prepared: router.PreparedConfig{FirstCheck: wait},
	}
	r := s.Router()
	instance.Of(r.Store()).Advance(s.skew)
	paid.Handle(r, "ledger", s.handle, router.Ordered(), router.AllowKeyless())
	paid.CheckBarrier(r, outbox.NewBarrier(r.Store()))
	shipped.Handle(r, "mail", s.handle)
	s.r = r
}

func (s *dumped) handle(ctx context.Context, _ *sql.Tx, got []byte) error {
	info := router.Message(ctx)
	assert.Equal(s, payload(info.ID), got)
	assert.Equal(s, note, info.Metadata["note"])
	switch {
	case s.buggy && info.ID == "retry":
		return errBug
	case s.buggy && info.ID != "done":
		return middleware.Permanent(errBug)
	case info.Attempt > 1:
		info.ID += fmt.Sprint(", attempt ", info.Attempt)
	}
	return s.record(info.ID)
}

func (s *dumped) record(effect string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.effects = append(s.effects, effect)
	return nil
}

func (s *dumped) takeEffects() (effects []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	effects, s.effects = s.effects, nil
	return effects
}

func (s *dumped) begin() *sql.Tx {
	tx, err := s.DB.BeginTx(s.Context(), nil)
	require.NoError(s, err)
	return tx
}

func (s *dumped) publish(topic router.Topic[[]byte], id string, opts ...outbox.Option) {
	tx := s.begin()
	require.NoError(s, topic.Publish(s.Context(), s.r, tx, payload(id), append(opts, outbox.ID(id), outbox.Metadata("note", note))...))
	require.NoError(s, tx.Commit())
}

func (s *dumped) prepare(id string) outbox.Prepared {
	p, err := paid.Prepare(s.Context(), s.r, payload(id), outbox.ID(id), outbox.Metadata("note", note))
	require.NoError(s, err)
	return p
}

func (s *dumped) entry(id string) poison.Entry {
	entries, err := s.r.Poison().List(s.Context(), poison.Filter{MessageID: id})
	require.NoError(s, err)
	require.Len(s, entries, 1)
	return entries[0]
}

func (s *dumped) await(what string, done func(admin.Status) bool) {
	s.Helper()
	testenv.Eventually(s, what, func() bool {
		status, err := s.r.Admin().Status(s.Context())
		require.NoError(s, err)
		return done(status)
	})
}

func handler(status admin.Status, name string) admin.HandlerStatus {
	return status.Handlers[slices.IndexFunc(status.Handlers, func(h admin.HandlerStatus) bool { return h.Handler == name })]
}
