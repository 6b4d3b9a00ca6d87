package outbox_test

import (
	"testing"

	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
)

func TestAnEmptyIDIsRefusedWithoutAnOutboxToo(t *testing.T) {
	t.Parallel()
	publisher, err := middleware.NewConfirmPublisher(gochannel.NewGoChannel(gochannel.Config{}, nil), middleware.ConfirmPublisherConfig{})
	require.NoError(t, err)
	defer publisher.Close()
	require.ErrorIs(t, publisher.Publish("paid", outbox.NewMessage(nil, outbox.ID(""))), outbox.ErrInvalid)
	require.NoError(t, publisher.Publish("paid", outbox.NewMessage(nil)))
}
