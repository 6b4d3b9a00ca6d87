//go:build integration

package router_test

import (
	"bytes"
	"compress/gzip"
	"testing"

	"github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/poison"
)

func TestWhatCannotBeUnpackedIsPoisonUntilItIsCorrected(t *testing.T) {
	s := onRabbitMQ(t)
	s.Config.Limits.Payload = 1 << 10
	r := s.Router()
	s.Topic.Handle(r, "ledger", recorder("ledger"))
	s.Start(r)
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := w.Write(append([]byte(`{"n":1}`), bytes.Repeat([]byte(" "), 2<<10)...))
	require.NoError(t, err)
	require.NoError(t, w.Close())
	require.NoError(t, plainChannel(s).Publish(s.Topic.Name(), "", false, false, amqp091.Publishing{MessageId: "1", ContentEncoding: "gzip", Body: packed.Bytes()}))

	const cause = "the gzip payload unpacks to more than the limit of 1024 bytes"
	dead := s.AwaitPoison(r, poison.Open, 1)[0]
	assert.Contains(t, dead.Error, cause)
	assert.Equal(t, packed.Bytes(), []byte(dead.Message.Payload))

	require.NoError(t, r.Poison().Replay(t.Context(), dead.ID))
	dead = s.AwaitPoison(r, poison.Open, 1)[0]
	assert.Contains(t, dead.Error, cause, "the handler never gets the packed bytes")

	require.NoError(t, r.Poison().ReplayCorrected(t.Context(), dead.ID, []byte(`{"n":1}`)))
	s.Expect("ledger", 1)
}
