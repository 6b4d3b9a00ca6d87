package main

import (
	"context"
	"fmt"

	"github.com/millrace-go/millrace/admin"
)

// obey runs one command of the test. A command that counts nothing answers 0.
func (s *service) obey(ctx context.Context, words []string) (int, error) {
	switch words[0] {
	case "publish": // KIND KEY
		return 0, s.publish(ctx, words[1], words[2])
	case "duplicate": // KEY
		return 0, s.publishFirstAgain(ctx, words[1])
	case "break":
		s.repaired.Store(false)
	case "repair":
		s.repaired.Store(true)
	case "quiet":
		s.stopTraffic()
	case "stop":
		s.stopTraffic()
		s.stopRouter()
	case "failed": // KEY
		return s.failedHandlers(words[1]), nil
	case "poison":
		entries, err := s.router.Admin().Poison(ctx, admin.Selection{})
		return len(entries), err
	case "replay":
		result, err := s.router.Admin().Replay(ctx, admin.Selection{All: true}, admin.Bulk{})
		return result.Done, err
	case "resend": // ID
		result, err := s.router.Admin().ResendAll(ctx, admin.Window{MessageID: words[1]}, admin.Bulk{})
		return result.Done, err
	case "trace": // ID
		logs, err := s.router.Admin().Trace(ctx, words[1])
		return len(logs), err
	case "waiting":
		return s.waiting(ctx)
	default:
		return 0, fmt.Errorf("unknown command %q", words[0])
	}
	return 0, nil
}

// waiting counts the messages that an operator would see as unfinished.
func (s *service) waiting(ctx context.Context) (int, error) {
	status, err := s.router.Admin().Status(ctx)
	unfinished := func(c admin.Counts) int { return int(c.Backlog + c.Retries + c.Scheduled + c.Poison) }
	total := unfinished(status.Outbox)
	for _, handler := range status.Handlers {
		total += unfinished(handler.Counts)
	}
	return total, err
}
