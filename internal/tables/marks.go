package tables

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// Marks says how far each piece of long work has come.
var Marks marks

type marks struct{}

// Get returns the time that is stored under the name, or the zero time.
func (marks) Get(ctx context.Context, s sqldb.Querier, name string) (at time.Time, err error) {
	if err = s.Get(ctx, sqldb.Q("SELECT value FROM millrace_marks WHERE name = $1", name), micros{&at}); errors.Is(err, sql.ErrNoRows) {
		err = nil
	}
	return at, err
}

// Set stores a time under the name.
func (marks) Set(ctx context.Context, s sqldb.Querier, name string, at time.Time) error {
	return Marks.set(ctx, s, name, at.UnixMicro())
}

func (marks) set(ctx context.Context, s sqldb.Querier, name string, value int64) error {
	return s.Do(ctx,
		sqldb.Q(s.InsertNew("millrace_marks (name, value) VALUES ($1, $2)"), name, value),
		sqldb.Q("UPDATE millrace_marks SET value = $2 WHERE name = $1", name, value))
}

// Once stores a value under a name that has none, and returns what is stored.
func (marks) Once(ctx context.Context, tx *sqldb.Tx, name string, value int64) (stored int64, err error) {
	read := sqldb.Q("SELECT value FROM millrace_marks WHERE name = $1", name)
	if err = tx.Get(ctx, read, &stored); errors.Is(err, sql.ErrNoRows) {
		if err = tx.Do(ctx, sqldb.Q(tx.InsertNew("millrace_marks (name, value) VALUES ($1, $2)"), name, value)); err == nil {
			err = tx.Get(ctx, read, &stored)
		}
	}
	return stored, err
}

// Raise is [marks.Set], but never goes back.
func (t marks) Raise(ctx context.Context, tx *sqldb.Tx, name string, at time.Time) error {
	if stored, err := t.Once(ctx, tx, name, at.UnixMicro()); err != nil || stored >= at.UnixMicro() {
		return err
	}
	return tx.Do(ctx, sqldb.Q("UPDATE millrace_marks SET value = $2 WHERE name = $1 AND value < $2", name, at.UnixMicro()))
}
