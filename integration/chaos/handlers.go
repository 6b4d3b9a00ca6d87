//go:build unix

package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"

	"github.com/millrace-go/millrace/internal/timing"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
)

// The handlers.
const (
	ledger    = "ledger"    // unordered, and publishes onward
	stats     = "stats"     // takes batches
	balance   = "balance"   // ordered
	statement = "statement" // ordered, with group commit or on PostgreSQL with batches
	mail      = "mail"      // takes what the ledger publishes
)

// exitCode is how a process ends when a message tells it to.
const exitCode = 42

var errPlanned = errors.New("a planned failure")

func (s *shop) register() {
	s.handle(s.paid, ledger)
	s.handleBatch(s.paid, stats)
	s.handle(s.moved, balance, router.Ordered())
	if s.Driver == "postgres" {
		s.handleBatch(s.moved, statement, router.Ordered())
	} else {
		s.handle(s.moved, statement, router.Ordered(), router.GroupCommit(20))
	}
	s.handle(s.shipped, mail)
	if s.Sagas {
		s.registerSaga()
	}
	if s.Readings > 0 {
		s.registerMeter()
	}
	if s.Bystander {
		s.registerBystander()
	}
}

func (s *shop) handle(topic router.Topic[order], name string, opts ...router.HandlerOption) {
	topic.Handle(s.router, name, func(ctx context.Context, tx *sql.Tx, o order) error {
		return s.apply(ctx, handlersTx(ctx, tx), name, o, router.Message(ctx))
	}, s.options(topic, name, opts)...)
}

func (s *shop) handleBatch(topic router.Topic[order], name string, opts ...router.HandlerOption) {
	topic.HandleBatch(s.router, name, func(ctx context.Context, tx *sql.Tx, orders []order) error {
		for i, info := range router.Messages(ctx) {
			if err := s.apply(ctx, handlersTx(ctx, tx), name, orders[i], info); err != nil {
				return err
			}
		}
		return nil
	}, s.options(topic, name, opts)...)
}

func (s *shop) options(topic router.Topic[order], name string, opts []router.HandlerOption) []router.HandlerOption {
	opts = append(opts,
		// The judge learns of poison as a business would.
		topic.Compensate(func(ctx context.Context, tx *sql.Tx, o order, cause poison.Entry) error {
			return s.exec(ctx, handlersTx(ctx, tx), "INSERT INTO refunds VALUES ($1, $2, $3)", name, o.ID, fmt.Sprintf("%s: %s", cause.Reason, cause.Error))
		}),
		// Spare attempts would hide an outage that was charged to the message.
		router.Classify(func(err error) error {
			if errors.Is(err, errPlanned) {
				return err
			}
			return middleware.Permanent(err)
		}),
	)
	if s.NoDedup {
		opts = append(opts, router.ReplaceChain(s.withoutDedup))
	}
	return opts
}

func (s *shop) apply(ctx context.Context, tx outbox.Tx, handler string, o order, info router.Info) error {
	if err := s.exec(ctx, tx, "INSERT INTO effects (handler, order_id) VALUES ($1, $2)", handler, o.ID); err != nil {
		return err
	}
	if handler == ledger && o.Ships {
		// It gets a new id each time, so one that escaped a failed attempt would have a second effect.
		if err := s.shipped.Publish(ctx, s.router, tx, o, outbox.Tenant("")); err != nil {
			return err
		}
	}
	if err := timing.Sleep(ctx, s.Work); err != nil {
		return err
	}
	if err := s.makeTrouble(ctx, o); err != nil {
		return err
	}
	if (o.Exits || o.Hangs) && (handler == ledger || handler == balance) {
		return s.misbehave(ctx, o)
	}
	if info.Attempt <= o.Failures {
		return errPlanned
	}
	return nil
}

// misbehave records its run outside the transaction, which will not commit.
//
//millracevet:ignore the record must outlast the rollback
func (s *shop) misbehave(ctx context.Context, o order) error {
	earlier, err := s.number(ctx, "SELECT COUNT(*) FROM runs")
	if err != nil {
		return err
	}
	if err := s.exec(ctx, s.db, "INSERT INTO runs (instance) VALUES ($1)", s.Instance); err != nil {
		return err
	}
	if o.Exits {
		os.Exit(exitCode)
	}
	if earlier == 0 {
		<-ctx.Done()
	}
	return ctx.Err()
}
