package recipes

import (
	"context"
	"database/sql"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

// Transfer moves money between two accounts, which may be in different shards.
type Transfer struct {
	ID       string
	From, To uint
	Cents    int64
}

// Shard is one database, with the router that works on it.
type Shard struct {
	DB      *sql.DB
	Router  *router.Router
	credits router.Topic[Transfer] // only this shard handles it
}

// Shards holds each account in one shard, chosen by its number.
type Shards []Shard

// OpenShards makes a router for each database. All use the broker or bus in cfg.
func OpenShards(ctx context.Context, cfg router.Config, dbs []*sql.DB, opts ...router.Option) (shards Shards, err error) {
	for i, db := range dbs {
		own := cfg
		own.Service = fmt.Sprintf("%s-%d", cfg.Service, i)
		r, err := router.New(ctx, own, db, opts...)
		if err != nil {
			shards.close()
			return nil, fmt.Errorf("shard %d: %w", i, err)
		}
		credits := router.NewTopic[Transfer](own.Service + ".credit")
		credits.Handle(r, "credit", func(ctx context.Context, tx *sql.Tx, t Transfer) error {
			return add(ctx, tx, t.To, t.Cents)
		})
		shards = append(shards, Shard{db, r, credits})
	}
	return shards, nil
}

func (s Shards) of(account uint) Shard { return s[account%uint(len(s))] }

// Transfer takes the money in the payer's shard. The same transaction sends the credit to the payee's.
func (s Shards) Transfer(ctx context.Context, t Transfer) error {
	from, to := s.of(t.From), s.of(t.To)
	return transact(ctx, from.DB, func(tx *sql.Tx) error {
		// The primary key refuses a repeated id. The inbox would drop its credit, so its debit must not happen either.
		if _, err := tx.ExecContext(ctx, "INSERT INTO transfers (id, cents) VALUES ($1, $2)", t.ID, t.Cents); err != nil {
			return err
		}
		if err := add(ctx, tx, t.From, -t.Cents); err != nil {
			return err
		}
		return to.credits.Publish(ctx, from.Router, tx, t, outbox.ID(fmt.Sprintf("%d/%s", t.From, t.ID)))
	})
}

// Run runs all routers until ctx ends.
func (s Shards) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, shard := range s {
		group.Go(func() error { return shard.Router.Run(ctx) })
	}
	return group.Wait()
}

func (s Shards) close() {
	for _, shard := range s {
		_ = shard.Router.Close() // the caller has a more useful error
	}
}

// add fails if there is no such account. The table's own check refuses a balance below zero.
func add(ctx context.Context, tx *sql.Tx, account uint, cents int64) error {
	var balance int64
	err := tx.QueryRowContext(ctx, "UPDATE accounts SET cents = cents + $1 WHERE id = $2 RETURNING cents", cents, account).Scan(&balance)
	if err != nil {
		return fmt.Errorf("add %d cents to account %d: %w", cents, account, err)
	}
	return nil
}
