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
	"github.com/millrace-go/millrace/internal/seal"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/middleware"
)

// A rowSealer keeps the application's data in a row sealed, for an instance or a guard.
type rowSealer struct {
	sealer *seal.Sealer
	// topic is the one whose key seals the row. If it is empty, the row is written in plaintext.
	topic string
	// required refuses a row in plaintext.
	required bool
}

// sealedState is the plaintext of a sealed row.
type sealedState struct {
	State json.RawMessage `json:"state"`
	// Starts is sealed too, because a short secret can be guessed from its digest.
	Starts map[string]string `json:"starts,omitempty"`
}

// placeOf binds the state to its row. No topic has a slash in its name.
func placeOf(row *tables.Saga) string { return row.Service + "/" + row.Saga + "/" + row.ID }

// open is called after the row is read, and close before it is saved.
func (s rowSealer) open(ctx context.Context, row *tables.Saga) error {
	if !seal.IsSealed(row.State) {
		if s.required && len(row.State) > 0 {
			return middleware.Permanent(errors.New("the state is plaintext, and the saga's own topic has the mode require"))
		}
		return nil
	}
	var opened sealedState
	plain, err := s.sealer.Open(ctx, placeOf(row), row.State)
	if err == nil {
		err = json.Unmarshal(plain, &opened)
	}
	if err != nil {
		return fmt.Errorf("open the saga's state: %w", err)
	}
	row.State, row.Progress.Starts = opened.State, opened.Starts
	return nil
}

func (s rowSealer) close(ctx context.Context, row *tables.Saga) error {
	if s.topic == "" {
		return nil
	}
	plain, err := json.Marshal(sealedState{row.State, row.Progress.Starts})
	if err != nil {
		return err
	}
	row.Progress.Starts = nil
	row.State, err = s.sealer.Seal(ctx, s.topic, placeOf(row), plain)
	return err
}

// rowSealer seals the state if any topic of the saga is sealed, because data from each can get into the state.
func (sg *Saga[S]) rowSealer() rowSealer {
	s := rowSealer{sealer: sg.db.Sealer, required: sg.db.Sealer.Requires(sg.topics[0])}
	if i := slices.IndexFunc(sg.topics, s.sealer.Seals); i >= 0 {
		s.topic = sg.topics[i]
	}
	return s
}

// sealedTopic returns the topic whose key seals the guard and the reply, which both hold the command. It returns "" if they are plaintext.
func (p participant[C]) sealedTopic(ctx context.Context) string {
	topic, sealer := p.do.Name(), p.db.Sealer
	if sealer.Seals(topic) || sealer.Opens(topic) && seal.IsSealed(envelope.Current(ctx).Payload) {
		return topic
	}
	return ""
}

// publishReply seals with the command's key, which the saga must have. So a participant's config need not know the saga's topic.
func (p participant[C]) publishReply(ctx context.Context, tx *sql.Tx, to string, reply *message.Message) (err error) {
	if topic := p.sealedTopic(ctx); topic != "" && len(reply.Payload) > 0 {
		if reply.Payload, err = p.db.Sealer.Seal(ctx, topic, to, reply.Payload); err != nil {
			return err
		}
		ctx = seal.AlreadySealed(ctx)
	}
	return p.r.Outbox().Add(ctx, tx, to, reply)
}
