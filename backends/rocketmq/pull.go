package rocketmq

import (
	"context"
	"log/slog"

	"github.com/millrace-go/millrace/backends/rocketmq/internal/remoting"
	"github.com/millrace-go/millrace/internal/timing"
)

// A puller fetches one queue's records, and logs those that the broker no longer has.
type puller struct {
	client *remoting.Client
	log    *slog.Logger
	queue  remoting.Queue
	group  string

	atEnd bool // the last pull left nothing behind, so the next one waits
}

const wentBackwards = "the queue went backwards: RocketMQ lost messages, or an operator moved the group's offset"

// shortestLoss is less than a broker needs to lose a log and take messages again, in milliseconds.
// So a record that follows the last within this time is from the same log.
const shortestLoss = 50

// pull returns the records from a position on, and the position to go on with.
func (p *puller) pull(ctx context.Context, from position) (records []remoting.Record, next position, err error) {
	waited := p.atEnd
	p.atEnd = false
	pulled, err := p.client.Pull(ctx, p.queue, p.group, from.offset, waited)
	if err != nil {
		return nil, from, err
	}
	records, next = pulled.Records, position{pulled.Next, from.asOf}
	if len(records) == 0 || records[0].StoredAt > from.asOf+shortestLoss {
		// The broker would have us go on past the messages that it has taken since a loss.
		if valid, err := from.check(ctx, p.client, p.queue); err != nil {
			return nil, from, err
		} else if valid != from {
			records, next = nil, valid
		}
	}
	for _, record := range records {
		next.asOf = max(next.asOf, record.StoredAt)
	}
	switch missing := next.offset - from.offset - int64(len(records)); {
	case missing > 0:
		p.logJump("messages were lost: RocketMQ deleted them before they were read, or an operator moved the group's offset", from.offset, next.offset, "lost", missing)
		var tails map[int]remoting.Tail
		tails, err = p.client.Tails(ctx, p.queue.Addr, p.queue.Topic)
		next.asOf = max(next.asOf, tails[p.queue.ID].StoredAt)
	case missing < 0:
		p.logJump(wentBackwards, from.offset, next.offset)
	case len(records) == 0 && (waited || from.offset < pulled.End):
		err = timing.Sleep(ctx, commitGap) // in case the broker answers at once each time
	}
	p.atEnd = next.offset >= pulled.End
	return records, next, err
}

func (p *puller) logJump(text string, from, to int64, more ...any) {
	q := p.queue
	p.log.With("topic", q.Topic, "group", p.group, "broker", q.Broker, "queue", q.ID, "offset", from, "continues_at", to).Error(text, more...)
}
