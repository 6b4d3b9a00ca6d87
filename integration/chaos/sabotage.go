//go:build unix

package main

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/backends"
	sqlbackend "github.com/millrace-go/millrace/backends/sql"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/store"
)

// withoutDedup gives the handler a transaction and no inbox.
func (s *shop) withoutDedup(c router.Chain) []message.HandlerMiddleware {
	c.Dedup = func(next message.HandlerFunc) message.HandlerFunc {
		return func(msg *message.Message) ([]*message.Message, error) {
			tx, err := s.db.BeginTx(msg.Context(), nil)
			if err != nil {
				return nil, middleware.Outage(err)
			}
			defer tx.Rollback()
			msg.SetContext(store.WithTx(msg.Context(), tx))
			if _, err := next(msg); err != nil {
				return nil, err
			}
			return nil, middleware.Outage(tx.Commit())
		}
	}
	return c.All()
}

// faulty is the SQL transport, repeating or losing messages as the spec says.
type faulty struct {
	backends.Backend
	spec spec
}

func (s *shop) faultyBackend(ctx context.Context) (backends.Backend, error) {
	st, err := store.New(ctx, s.db, store.Config{Driver: s.Driver, Logger: slog.Default()})
	if err != nil {
		return nil, err
	}
	backend, err := sqlbackend.New(ctx, st, sqlbackend.Config{Lease: s.Lease})
	return faulty{backend, s.spec}, err
}

func (f faulty) Send(ctx context.Context, batch []backends.Outgoing) []error {
	answers := make([]error, len(batch))
	for i, out := range batch {
		if out.Message.UUID == fmt.Sprint(f.spec.Drop) {
			continue
		}
		copies := []backends.Outgoing{out}
		if f.spec.SendTwice {
			copies = append(copies, out)
		}
		answers[i] = f.Backend.Send(ctx, copies)[0]
	}
	return answers
}
