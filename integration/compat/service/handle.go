package main

import (
	"context"
	"database/sql"
	"errors"
	"log"
	"time"

	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/router"
)

type failure struct{ handler, key string }

// handler writes its effect before it fails, so that a missing rollback shows as a second effect.
func (s *service) handler(name string) func(context.Context, *sql.Tx, order) error {
	return func(ctx context.Context, tx *sql.Tx, o order) error {
		if early := time.Until(o.Due); early > 0 {
			log.Fatalf("%s got %+v %v early", name, o, early)
		}
		_, err := tx.ExecContext(ctx, s.sql("INSERT INTO effects (handler, account, number, handled_by) VALUES ($1, $2, $3, $4)"), name, o.Key, o.Number, s.name)
		if err != nil {
			return err
		}
		if err = s.outcome(o, router.Message(ctx).Attempt); err != nil {
			s.failures.Store(failure{name, o.Key}, true)
		}
		return err
	}
}

func (s *service) outcome(o order, attempt int) error {
	broken := !s.repaired.Load()
	switch {
	case o.Kind == "flaky" && attempt < 3:
		return errors.New("this order needs three attempts")
	case o.Kind == "retry" && broken:
		return errors.New("this order fails until the repair")
	case o.Kind == "outage" && broken:
		return middleware.Outage(errors.New("the gateway is down until the repair"))
	case o.Kind == "poison" && broken:
		return middleware.Permanent(errors.New("this order needs a replay after the repair"))
	}
	return nil
}

// failedHandlers counts the handlers that have failed on an order of the key, in this process.
func (s *service) failedHandlers(key string) (count int) {
	for _, handler := range []string{"ledger", "mail"} {
		if _, failed := s.failures.Load(failure{handler, key}); failed {
			count++
		}
	}
	return count
}
