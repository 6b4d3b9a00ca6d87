package sql_test

import (
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	sqlbackend "github.com/millrace-go/millrace/backends/sql"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
)

func TestAStoppedServicesLettersDoNotPileUp(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		backend, err := sqlbackend.New(t.Context(), in.Store, sqlbackend.Config{})
		require.NoError(t, err)
		defer backend.Close()
		for _, topic := range []string{backends.HealingTopic, "orders"} {
			require.NoError(t, backend.Declare(t.Context(), backends.Subscription{Service: "gone", Handler: topic, Topic: topic}))
			require.NoError(t, backend.Publish(topic, message.NewMessage("old", nil)))
		}
		in.DB.Advance(2 * time.Minute)
		require.NoError(t, backend.Publish(backends.HealingTopic, message.NewMessage("new", nil)))
		require.Equal(t, []string{"new"}, in.Stored().Queued().On(backends.HealingTopic).IDs())
		require.Equal(t, []string{"old"}, in.Stored().Queued().On("orders").IDs())
	})
}

func TestASubscriptionThatIsBeingReadComesBack(t *testing.T) {
	t.Parallel()
	in := teststore.Open(t, testenv.NewDatabase(t, "sqlite"), 0)
	backend, err := sqlbackend.New(t.Context(), in.Store, sqlbackend.Config{})
	require.NoError(t, err)
	defer backend.Close()
	messages, err := backend.Subscribe(t.Context(), "orders")
	require.NoError(t, err)

	in.Stored().Subscriptions().Delete()
	require.ErrorIs(t, backend.Publish("orders", message.NewMessage("lost", nil)), backends.ErrUnroutable)
	in.Stored().Subscriptions().Await(1)
	require.NoError(t, backend.Publish("orders", message.NewMessage("next", nil)))
	require.Equal(t, "next", testenv.Receive(t, messages).UUID)
}
