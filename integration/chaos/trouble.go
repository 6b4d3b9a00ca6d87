//go:build unix

package main

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"syscall"
	"time"

	"github.com/millrace-go/millrace/middleware"
)

// This file is the service's side of a containment scenario.

// The handlers that only that scenario has.
const (
	bystander = "bystander" // has nothing to do with the trouble
	export    = "export"    // ignores its context while the trouble lasts
)

const (
	frozenInstance = 0

	tenantAccount     = -1
	freezingAccount   = -2
	firstPacedAccount = -3 // and downwards
)

func (s *shop) registerBystander() {
	s.exports.Handle(s.router, export, func(ctx context.Context, tx *sql.Tx, o order) error {
		for s.inTrouble() {
			time.Sleep(time.Second)
		}
		return s.exec(ctx, tx, "INSERT INTO exports VALUES ($1)", o.ID)
	})
	if s.Instance == frozenInstance { // what a frozen process is running is not unrelated
		return
	}
	s.ticks.Handle(s.router, bystander, func(ctx context.Context, tx *sql.Tx, o order) error {
		return s.exec(ctx, tx, "UPDATE ticks SET handled = $1 WHERE id = $2", time.Now().UnixMilli(), o.ID)
	})
}

func (s *shop) inTrouble() bool {
	n, err := s.number(context.Background(), "SELECT COUNT(*) FROM trouble")
	return err != nil || n > 0
}

// makeTrouble runs inside a handler's transaction.
func (s *shop) makeTrouble(ctx context.Context, o order) error {
	if o.Down && s.inTrouble() {
		return middleware.Outage(errors.New("the tenant's gateway is down"))
	}
	if !o.Freezes || s.Instance != frozenInstance || s.froze.Swap(true) {
		return nil
	}
	//millracevet:ignore the record must be seen while the transaction is frozen
	if err := s.exec(ctx, s.db, "INSERT INTO runs (instance) VALUES ($1)", s.Instance); err != nil {
		return err
	}
	return syscall.Kill(os.Getpid(), syscall.SIGSTOP)
}
