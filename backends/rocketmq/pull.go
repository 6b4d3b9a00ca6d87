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

	atEnd      bool  // the last pull left nothing behind, so the next one waits
	lastStored int64 // when the broker stored the last record that was pulled
}

// pull returns the records from an offset on, and the offset to go on with.
func (p *puller) pull(ctx context.Context, offset int64) (records []remoting.Record, next int64, err error) {
	pulled, err := p.client.Pull(ctx, p.queue, p.group, offset, p.atEnd)
	records = pulled.Records
	if err == nil && len(records) == 0 && offset > pulled.End {
		pulled.Next, err = p.findPlace(ctx)
	}
	if err != nil {
		return nil, offset, err
	}
	switch missing := pulled.Next - offset - int64(len(records)); {
	case missing > 0:
		p.logJump("messages were lost: RocketMQ deleted them before they were read, or an operator moved the group's offset", offset, pulled.Next, "lost", missing)
	case missing < 0:
		p.logJump("the queue went backwards: RocketMQ lost messages, or an operator moved the group's offset", offset, pulled.Next)
	case len(records) == 0 && (p.atEnd || offset < pulled.End):
		err = timing.Sleep(ctx, commitGap) // in case the broker answers at once each time
	}
	if p.atEnd = pulled.Next >= pulled.End; len(records) > 0 {
		p.lastStored = records[len(records)-1].StoredAt
	}
	return records, pulled.Next, err
}

// findPlace goes by time in a queue that has become shorter than our offset.
// The broker would have us go on at its end, past the messages that it has taken since.
func (p *puller) findPlace(ctx context.Context) (int64, error) {
	settings, err := p.client.Group(ctx, p.queue.Addr, p.group)
	if err != nil {
		return 0, err
	}
	return p.client.OffsetAt(ctx, p.queue, max(p.lastStored, settings.Since(p.queue.Topic)))
}

func (p *puller) logJump(text string, from, to int64, more ...any) {
	q := p.queue
	p.log.With("topic", q.Topic, "group", p.group, "broker", q.Broker, "queue", q.ID, "offset", from, "continues_at", to).Error(text, more...)
}
