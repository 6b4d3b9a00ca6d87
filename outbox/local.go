package outbox

import (
	"context"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/sqldb"
)

// localSender is the router's sender for the SQL transport in the outbox's own database. There one
// transaction can claim a message, write it into the handlers' queues and move it to the history.
type localSender interface {
	// BeginLocalSend traces such a send, and counts it if it commits.
	BeginLocalSend(ctx context.Context, batch []backends.Outgoing, answers []error) (end func(committed bool))
}

// mover returns nil unless the sender is local. It stops each list at the first message that has any
// trouble. That message is then leased and sent as on any transport, which deals with the trouble.
func (f *forwarder) mover() queue.Mover {
	local, ok := f.to.(localSender)
	if !ok {
		return nil
	}
	return func(ctx context.Context, tx *sqldb.Tx, lists [][]*queue.Delivery) ([]int, error) {
		var (
			copies  = queue.NewFanout(tx, f.cfg.MaxPayload)
			done    = make([]int, len(lists))
			sent    []backends.Outgoing
			answers []error
		)
		for i, list := range lists {
			for _, d := range list {
				if envelope.Intact(d.Message) != nil {
					break
				}
				answer, err := copies.Add(ctx, d.Topic, d.Message, d.ID)
				if err != nil {
					return nil, err
				}
				if !envelope.CountsAsSent(d.Message, answer) {
					break
				}
				sent, answers = append(sent, backends.Outgoing{Topic: d.Topic, Message: d.Message}), append(answers, answer)
				done[i]++
			}
		}
		if len(sent) == 0 {
			return done, nil
		}
		tx.OnEnd(local.BeginLocalSend(ctx, sent, answers))
		return done, copies.Write(ctx)
	}
}
