package router_test

import (
	"context"
	"database/sql"
	"errors"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/testkeys"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/routertest"
)

func TestATombstoneArrivesAsNil(t *testing.T) {
	t.Parallel()
	for name, mode := range map[string]string{"plain": "", "sealed": "require"} {
		t.Run(name, func(t *testing.T) { everywhere(t, func(s *shop) { tombstoneArrivesAsNil(s, mode) }) })
	}
}

func tombstoneArrivesAsNil(s *shop, mode string) {
	keys := testkeys.New("k1")
	r, pointers, raw := withSealing(s, mode, keys), router.NewTopic[*event](s.Topic.Name()), router.NewTopic[[]byte](s.Topic.Name())
	values, kinds := make(chan *event, 4), make(chan string, 5)
	s.Topic.HandleExternal(r, "ledger", func(_ context.Context, e event) error { values <- &e; return nil }, router.Ordered())
	r.HandleRaw("raw", raw.Name(), func(msg *message.Message) ([]*message.Message, error) {
		if outbox.IsTombstone(msg) {
			kinds <- "tombstone"
		} else {
			kinds <- string(msg.Payload)
		}
		return nil, nil
	}, router.Ordered(), router.External())
	stop := s.Start(r)

	key := outbox.Key("account-7")
	s.InOwnTx(func(tx outbox.Tx) error {
		ctx := s.Context()
		return errors.Join(pointers.Publish(ctx, r, tx, &event{N: 1}, key), pointers.Publish(ctx, r, tx, nil, key, outbox.Tombstone()),
			pointers.Publish(ctx, r, tx, &event{N: 2}, key), pointers.Publish(ctx, r, tx, &event{N: 3}, key), raw.Publish(ctx, r, tx, nil, key))
	})
	for _, want := range []string{`{"n":1}`, "tombstone", `{"n":2}`, `{"n":3}`, ""} {
		assert.Equal(s, want, testenv.Receive(s, kinds))
	}
	dead := s.AwaitPoison(r, poison.Open, 1)[0]
	assert.Contains(s, dead.Error, "declare the topic with *testshop.Event")
	stop()

	// This is the fix that the entry names.
	r = withSealing(s, mode, keys)
	pointers.HandleExternal(r, "ledger", func(_ context.Context, e *event) error { values <- e; return nil }, router.Ordered())
	s.Start(r)
	require.NoError(s, r.Poison().Replay(s.Context(), dead.ID))
	for _, want := range []*event{{N: 1}, nil, {N: 2}, {N: 3}} {
		assert.Equal(s, want, testenv.Receive(s, values))
	}
	assert.Contains(s, s.AwaitPoison(r, poison.Open, 1)[0].Error, "decode the payload", "an empty payload is no tombstone")
}

func decoded[T any](t *testing.T, topic router.Topic[T], msg *message.Message) T {
	value, err := topic.Decode(msg)
	require.NoError(t, err)
	return value
}

// dereferencing is a codec that panics at nil.
type dereferencing struct{ router.Codec[*event] }

func (dereferencing) ContentType() string              { return "" }
func (dereferencing) Marshal(e *event) ([]byte, error) { return []byte{byte(e.N)}, nil }

func TestATombstoneNeedsNoCodecAndHasNoVersion(t *testing.T) {
	t.Parallel()
	msg, err := router.NewTopic[*event]("t").WithCodec(dereferencing{}).Message(nil, outbox.Key("k"), outbox.Tombstone())
	require.NoError(t, err)
	assert.Nil(t, decoded(t, router.NewTopic[*event]("t").WithCodec(dereferencing{}).WithVersion(3), msg))
	assert.Nil(t, decoded(t, router.NewTopic[map[string]int]("t"), msg))
	assert.Nil(t, decoded(t, router.NewTopic[[]int]("t"), msg))
	assert.Nil(t, decoded(t, router.NewTopic[[]byte]("t"), msg))
	assert.NotNil(t, decoded(t, router.NewTopic[[]byte]("t"), outbox.NewMessage(nil)))

	next := outbox.NewMessage([]byte(`{"n":1}`))
	next.Metadata = msg.Metadata
	assert.Equal(t, &event{N: 1}, decoded(t, router.NewTopic[*event]("t"), next), "metadata that is passed on deletes nothing")
}

func TestATombstoneThatCannotWorkIsRefused(t *testing.T) {
	t.Parallel()
	key, tombstone := outbox.Key("k"), outbox.Tombstone()
	_, noPointer := router.NewTopic[event]("t").Message(event{}, key, tombstone)
	_, withValue := router.NewTopic[*event]("t").Message(&event{N: 1}, key, tombstone)
	_, noKey := router.NewTopic[*event]("t").Message(nil, tombstone)
	for fix, err := range map[string]error{"with *testshop.Event": noPointer, "publish nil": withValue, "add outbox.Key": noKey} {
		assert.ErrorIs(t, err, outbox.ErrInvalid)
		assert.ErrorContains(t, err, fix)
	}
}

func TestTheHarnessCarriesTombstones(t *testing.T) {
	t.Parallel()
	h, accounts, copies := routertest.New(t, router.Config{}), router.NewTopic[*event]("accounts"), router.NewTopic[*event]("copies")
	router.NewTopic[event]("accounts").Handle(h.Router, "strict", func(context.Context, *sql.Tx, event) error { return nil })
	accounts.Handle(h.Router, "copy", func(ctx context.Context, tx *sql.Tx, e *event) error {
		return copies.Publish(ctx, h.Router, tx, e, outbox.Key("k"), outbox.Tombstone())
	})
	routertest.Deliver(h, accounts, nil, outbox.Key("k"), outbox.Tombstone())
	routertest.RequirePublished(h, copies, nil)
	h.RequirePoison("strict", "the message is a tombstone")
}
