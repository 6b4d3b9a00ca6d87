package admin_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/backends"
	sqlbackend "github.com/millrace-go/millrace/backends/sql"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/router"
)

// inspected is a bus that reports the settings that a test chooses. Each broker's own tests check its report.
type inspected struct {
	*sqlbackend.Backend
	storage backends.Storage
	err     error
}

func (b *inspected) Inspect(context.Context, backends.Subscription) (backends.Storage, error) {
	return b.storage, b.err
}

func TestStatusSaysHowTheBrokerCanLoseMessages(t *testing.T) {
	t.Parallel()
	s := newShop(t, testenv.NewDatabase(t, "sqlite"), router.TransportConfig{})
	bus := teststore.Open(t, testenv.NewDatabase(t, "sqlite"), 0)
	backend := &inspected{Backend: must(sqlbackend.New(t.Context(), bus.Store, sqlbackend.Config{}))(t)}
	r := s.Router(router.WithBackend(backend))
	s.topic.HandleExternal(r, "books", s.book)
	s.Start(r)
	alerts := func(storage backends.Storage) (found []admin.Concern) {
		backend.storage = storage
		for _, concern := range s.StatusOf(r).Concerns {
			if concern.Kind == string(admin.AlertRetention) {
				found = append(found, concern)
			}
		}
		return found
	}
	require.Empty(t, alerts(backends.Storage{Retention: time.Hour, Oldest: time.Now().Add(-20 * time.Minute), Risks: []string{"it has one replica"}}))
	require.Equal(t, []string{"The broker can lose confirmed messages: it has one replica"}, s.StatusOf(r).Notes)
	require.Contains(t, alerts(backends.Storage{Retention: time.Hour, Oldest: time.Now().Add(-40 * time.Minute)})[0].Text, "which deletes it after 1h")

	backend.err = errors.New("no permission")
	require.Contains(t, s.StatusOf(r).Notes[0], "are not checked: no permission")
}

func TestStatusOfAPublisherSaysThatTheBrokerIsAway(t *testing.T) {
	t.Parallel()
	s := newShop(t, testenv.NewDatabase(t, "sqlite"), router.TransportConfig{})
	bus := teststore.Open(t, testenv.NewDatabase(t, "sqlite"), 0)
	backend := must(sqlbackend.New(t.Context(), bus.Store, sqlbackend.Config{}))(t)
	r := s.Router(router.WithBackend(backend))
	require.Empty(t, s.StatusOf(r).BrokerError)
	require.NoError(t, backend.Close())
	require.Contains(t, s.StatusOf(r).BrokerError, "the broker did not answer")
}
