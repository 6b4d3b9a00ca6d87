package router_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
)

// Promise: Nothing vanishes.
func TestANullBodyIsPoison(t *testing.T) {
	everywhere(t, func(s *shop) {
		r := s.Router()
		s.Topic.Handle(r, "ledger", recorder("ledger"))
		s.Start(r)
		publishBytes(s, r, "null")
		entry := s.AwaitPoison(r, poison.Open, 1)[0]
		assert.Contains(s, entry.Error, "the payload is null")
		assert.Len(s, entry.Attempts, 1)
		assert.Empty(s, s.Effects("ledger"))
	})
}

func decodeNull[T any](topic router.Topic[T]) error {
	_, err := topic.Decode(message.NewMessage("1", []byte("\uFEFF null\n")))
	return err
}

// nullable is a struct that has a null of its own.
type nullable struct{ json.RawMessage }

func TestNullIsOnlyForTypesThatHaveIt(t *testing.T) {
	t.Parallel()
	same := router.Upcast(func(e event) (event, error) { return e, nil })
	toNil := router.Upcast(func([]int) (*event, error) { return nil, nil })
	for name, err := range map[string]error{
		"struct":           decodeNull(router.NewTopic[event]("t")),
		"number":           decodeNull(router.NewTopic[int]("t")),
		"string":           decodeNull(router.NewTopic[string]("t")),
		"time":             decodeNull(router.NewTopic[time.Time]("t")),
		"into an upcaster": decodeNull(router.NewTopic[event]("t").WithVersion(2, same)),
		"from an upcaster": decodeNull(router.NewTopic[event]("t").WithVersion(2, toNil)),
	} {
		assert.ErrorContains(t, err, "null", name)
	}
	for name, err := range map[string]error{
		"map":       decodeNull(router.NewTopic[map[string]int]("t")),
		"slice":     decodeNull(router.NewTopic[[]event]("t")),
		"interface": decodeNull(router.NewTopic[any]("t")),
		"pointer":   decodeNull(router.NewTopic[*event]("t")),
		"raw":       decodeNull(router.NewTopic[json.RawMessage]("t")),
		"nullable":  decodeNull(router.NewTopic[nullable]("t")),
	} {
		assert.NoError(t, err, name)
	}
}

func TestRequireIDRefusesAMessageWithoutOne(t *testing.T) {
	everywhere(t, func(s *shop) {
		r, ctx, topic := s.Router(), s.Context(), s.Topic.RequireID()
		topic.Handle(r, "ledger", recorder("ledger"))
		s.Start(r)
		_, err := topic.Send(ctx, r, event{N: 1}, outbox.ID(""))
		require.ErrorIs(s, err, outbox.ErrInvalid)
		err = topic.PrepareAndRun(ctx, r, event{N: 2}, func(context.Context, outbox.Prepared) (outbox.Decision, error) { return outbox.Commit, nil })
		require.ErrorIs(s, err, outbox.ErrInvalid)
		s.InTx(func(tx *sql.Tx) error {
			require.ErrorContains(s, topic.Publish(ctx, r, tx, event{N: 3}, outbox.ID("")), "requires an id")
			return topic.Publish(ctx, r, tx, event{N: 4}, outbox.ID("evt_4"))
		})
		s.Expect("ledger", 4)
	})
}
