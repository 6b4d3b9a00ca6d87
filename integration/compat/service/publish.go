package main

import (
	"context"
	"fmt"
	"regexp"
	"time"

	"github.com/millrace-go/millrace/outbox"
)

type order struct {
	Kind   string // decides how the handlers treat it
	Key    string
	Number int       // counts the key's orders, in the order of their commits
	Due    time.Time // no handler may see it earlier
}

func (o order) options() []outbox.Option {
	return []outbox.Option{outbox.ID(fmt.Sprint(o.Key, "/", o.Number)), outbox.Key(o.Key)}
}

const delay = time.Second

// traffic publishes until ctx ends. All processes use the same keys.
func (s *service) traffic(ctx context.Context) error {
	kinds := []string{"plain", "plain", "flaky", "plain", "plain", "delayed", "plain"}
	pace := time.NewTicker(40 * time.Millisecond)
	defer pace.Stop()
	for i := 0; ctx.Err() == nil; i++ {
		if err := s.publish(context.WithoutCancel(ctx), kinds[i%len(kinds)], fmt.Sprint("account-", i%5)); err != nil {
			return err
		}
		<-pace.C
	}
	return nil
}

func (s *service) publish(ctx context.Context, kind, key string) error {
	o := order{Kind: kind, Key: key}
	var delayed []outbox.Option
	if kind == "delayed" {
		o.Due = time.Now().Add(delay - time.Millisecond) // SQLite's clock has whole milliseconds
		delayed = append(delayed, outbox.After(delay))
	}
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()

	// This locks the account's row, so the numbers follow the commits.
	if _, err := tx.ExecContext(ctx, s.sql("UPDATE accounts SET orders = orders + 1 WHERE name = $1"), key); err != nil {
		return err
	}
	if err := tx.QueryRowContext(ctx, s.sql("SELECT orders FROM accounts WHERE name = $1"), key).Scan(&o.Number); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, s.sql("INSERT INTO orders (account, number, kind, published_by) VALUES ($1, $2, $3, $4)"), key, o.Number, kind, s.name); err != nil {
		return err
	}
	if err := s.orders.Publish(ctx, s.router, tx, o, append(o.options(), delayed...)...); err != nil {
		return err
	}
	return tx.Commit()
}

// publishFirstAgain sends a copy of the key's first order, which the inbox must drop.
func (s *service) publishFirstAgain(ctx context.Context, key string) error {
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	o := order{Kind: "plain", Key: key, Number: 1}
	if err := s.orders.Publish(ctx, s.router, tx, o, o.options()...); err != nil {
		return err
	}
	return tx.Commit()
}

var placeholder = regexp.MustCompile(`\$\d`)

func (s *service) sql(statement string) string {
	if s.driver == "mysql" {
		return placeholder.ReplaceAllString(statement, "?")
	}
	return statement
}
