package testshop

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
)

// Bare is one instance of a service that has no router.
type Bare struct {
	*teststore.Instance
	T      *testing.T
	Outbox *outbox.Outbox
	Poison *poison.Store
}

// EachBare runs test, in parallel with other tests, with the service "shop" on each database.
func EachBare(t *testing.T, test func(t *testing.T, s *Bare)) {
	t.Helper()
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) { test(t, NewBare(t, in, "shop")) })
}

// NewBare returns a service that first checks a prepared message after an hour.
func NewBare(t *testing.T, in *teststore.Instance, service string) *Bare {
	t.Helper()
	box, err := outbox.New(t.Context(), in.Store, outbox.Config{Service: service, FirstCheck: time.Hour})
	require.NoError(t, err)
	dead, err := poison.New(in.Store, service)
	require.NoError(t, err)
	return &Bare{Instance: in, T: t, Outbox: box, Poison: dead}
}

// OnlyPoison waits for an open entry, and requires that there is no other.
func (s *Bare) OnlyPoison() *poison.Detail {
	s.T.Helper()
	return awaitPoison(s.T, s.Poison, poison.Open, 1)[0]
}
