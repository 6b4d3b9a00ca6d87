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
