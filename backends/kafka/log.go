package kafka

import (
	"context"
	"log/slog"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/internal/mask"
)

// clientLog passes the client's log to slog. It never asks for the client's debug level, which describes requests.
type clientLog struct {
	log     *slog.Logger
	trouble *mask.Line
}

func (l clientLog) Level() kgo.LogLevel {
	if l.log.Enabled(context.Background(), slog.LevelDebug) {
		return kgo.LogLevelInfo
	}
	return kgo.LogLevelWarn
}

func (l clientLog) Log(level kgo.LogLevel, text string, pairs ...any) {
	switch level {
	case kgo.LogLevelError, kgo.LogLevelWarn:
		l.trouble.Write(slog.String("problem", text), slog.Group("client", pairs...))
	case kgo.LogLevelInfo:
		l.log.Debug("Kafka client: "+text, slog.Group("client", pairs...))
	}
}

// lossLog is for what Kafka has lost. Healing brings back only the messages that a Millrace service has sent.
func (b *backend) lossLog(t target) *slog.Logger {
	if t.transient {
		return slog.New(slog.DiscardHandler)
	}
	return b.cfg.Logger.With("group", t.group.Name, "topic", t.topic.Name)
}

func (b *backend) reportLoss(t target, partition int32, records int64) {
	if records > 0 {
		b.lossLog(t).Error("messages are lost: Kafka deleted them unread, and only those from Millrace can be healed. Raise the topic's retention",
			"partition", partition, "at_most", records)
	}
}
