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
	s.cfg.Limits.Payload = 1 << 10
	r := s.router()
	s.topic.Handle(r, "ledger", recorder("ledger"))
	s.run(r)
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := w.Write(append([]byte(`{"n":1}`), bytes.Repeat([]byte(" "), 2<<10)...))
	require.NoError(t, err)
	require.NoError(t, w.Close())
	require.NoError(t, s.plainChannel().Publish(s.topic.Name(), "", false, false, amqp091.Publishing{MessageId: "1", ContentEncoding: "gzip", Body: packed.Bytes()}))

	const cause = "the gzip payload unpacks to more than the limit of 1024 bytes"
	dead := s.awaitPoison(r, poison.Open, 1)[0]
	assert.Contains(t, dead.Error, cause)
	assert.Equal(t, packed.Bytes(), []byte(dead.Message.Payload))

	require.NoError(t, r.Poison().Replay(t.Context(), dead.ID))
	dead = s.awaitPoison(r, poison.Open, 1)[0]
	assert.Contains(t, dead.Error, cause, "the handler never gets the packed bytes")

	require.NoError(t, r.Poison().ReplayCorrected(t.Context(), dead.ID, []byte(`{"n":1}`)))
	s.expect("ledger", 1)
}
