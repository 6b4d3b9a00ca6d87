package saga

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/replies"
	"github.com/millrace-go/millrace/internal/seal"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/router"
)

// A rowSealer keeps the application's data in a row sealed, for an instance or a guard.
type rowSealer struct {
	sealer *seal.Sealer
	// topic is the one whose key seals the row. If it is empty, the row is written in plaintext.
	topic string
	// required refuses a row in plaintext.
	required bool
}

// placeOf binds the state to its row. No topic has a slash in its name.
func placeOf(row *tables.Saga) string { return row.Service + "/" + row.Saga + "/" + row.ID }

// placeOfStarts differs from the place of every state, because those begin with a service's name and not with a slash.
func placeOfStarts(row *tables.Saga) string { return "/" + placeOf(row) }

// open is called after the row is read, and close before it is saved.
func (s rowSealer) open(ctx context.Context, row *tables.Saga) (err error) {
	switch {
	case seal.IsSealed(row.State):
		if row.State, err = s.sealer.Open(ctx, placeOf(row), row.State); err != nil {
			return fmt.Errorf("open the saga's state: %w", err)
		}
	case s.required && len(row.State) > 0:
		return middleware.Permanent(errors.New("the state is plaintext, and the saga's own topic has the mode require"))
	}
	p := &row.Progress
	if len(p.SealedStarts) == 0 {
		return nil
	}
	starts, err := s.sealer.Open(ctx, placeOfStarts(row), p.SealedStarts)
	if err != nil {
		return fmt.Errorf("open the saga's record of its start: %w", err)
	}
	p.SealedStarts = nil
	return json.Unmarshal(starts, &p.Starts)
}

func (s rowSealer) close(ctx context.Context, row *tables.Saga) (err error) {
	if s.topic == "" {
		return nil
	}
	p := &row.Progress
	if row.State, err = s.sealer.Seal(ctx, s.topic, placeOf(row), row.State); err != nil || len(p.Starts) == 0 {
		return err
	}
	starts, err := json.Marshal(p.Starts)
	if err != nil {
		return err
	}
	p.Starts = nil
	p.SealedStarts, err = s.sealer.Seal(ctx, s.topic, placeOfStarts(row), starts)
	return err
}

// rowSealer seals the state if any topic of the saga is sealed, because data from each can get into the state.
// If this process knows of none, data that came sealed still stays so, unless the config is on its way to stop sealing.
func (sg *Saga[S]) rowSealer(ctx context.Context, wasSealed bool) rowSealer {
	s := rowSealer{sealer: sg.db.Sealer, required: sg.db.Sealer.Requires(sg.topics[0])}
	accepts := func(topic string) bool { return s.sealer.Mode(topic) == seal.ModeAccept }
	if i := slices.IndexFunc(sg.topics, s.sealer.Seals); i >= 0 {
		s.topic = sg.topics[i]
	} else if (wasSealed || seal.WasOpened(ctx)) && !slices.ContainsFunc(sg.topics, accepts) {
		s.topic = sg.topics[0]
	}
	return s
}

// declareSealing tells the sealer of the action's topics, and checks them against the config.
func (a Action[C]) declareSealing(sealer *seal.Sealer) error {
	for _, topic := range []router.Topic[C]{a.do, a.undo} {
		err := sealer.CheckSpelling(topic.Name(), topic.Event())
		if topic.IsSealed() {
			err = sealer.Declare(topic.Name())
		}
		if err != nil {
			return err
		}
	}
	if do, undo := a.do.Name(), a.undo.Name(); sealer.Seals(do) != sealer.Seals(undo) {
		return fmt.Errorf("the command and the undo of %s carry the same data: give %s and %s the same mode in encryption.topics, or call Sealed on both", a.name, do, undo)
	}
	return nil
}

// sealedTopic returns the topic whose key seals the guard and the reply, which both hold the command. It returns "" if they are plaintext.
func (p participant[C]) sealedTopic(ctx context.Context) string {
	if topic := p.do.Name(); p.db.Sealer.Seals(topic) || seal.IsSealed(envelope.Current(ctx).Payload) {
		return topic
	}
	return ""
}

func (p participant[C]) publishReply(ctx context.Context, tx *sql.Tx, to string, reply *message.Message) (err error) {
	if topic := p.sealedTopic(ctx); topic != "" && len(reply.Payload) > 0 {
		if ctx, err = replies.Seal(ctx, p.db.Sealer, topic, to, reply); err != nil {
			return err
		}
	}
	return p.r.Outbox().Add(ctx, tx, to, reply)
}
