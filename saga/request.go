package saga

import (
	"context"

	"github.com/millrace-go/millrace/internal/envelope"
)

// carryOutRequest comes before whatever else changes the instance. So the instance is still as it was when it
// accepted the request, and no reply or message can overtake that. Only a fired timer waits for its turn, like any timer.
func (s *Instance[S]) carryOutRequest(ctx context.Context) (err error) {
	asked := s.progress.Request
	if asked == nil || asked.Action == envelope.SagaFireTimer {
		return nil
	}
	ctx = s.row.CausedBy(ctx, asked.MessageID)
	if at := s.step(asked.Name); asked.Action == envelope.SagaGiveUp {
		s.received(ctx, s.saga.topic(), "given up by "+asked.By)
		s.progress.Reason = "an operator gave it up" // the application may show this to a customer
	} else if err = s.onUndoEvent(ctx, at, asked.Action, at.Undos, nil); err != nil {
		return err
	}
	s.progress.Request = nil
	return s.advance(ctx)
}

// operator names who has made the request that is being carried out.
func (s *Instance[S]) operator() string {
	if s.progress.Request == nil {
		return "an operator"
	}
	return s.progress.Request.By
}
