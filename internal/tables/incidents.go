package tables

import (
	"context"
	"database/sql"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// Incidents holds the trouble that is going on, so that it is announced once.
var Incidents incidents

type incidents struct{}

// Incident is a row of [Incidents]. It lives while checks keep finding its trouble.
type Incident struct {
	Service, Kind, Subject string
	Announced              bool
	// Newest is the time of its latest poison entry.
	Since, Seen, Newest time.Time
}

const whereIncident = " WHERE service = $1 AND kind = $2 AND subject = $3"

func (i Incident) query(sql string, more ...any) sqldb.Query {
	return sqldb.Q(sql, append([]any{i.Service, i.Kind, i.Subject}, more...)...)
}

// Lock returns the service's incidents.
func (incidents) Lock(ctx context.Context, tx *sqldb.Tx, service string) ([]Incident, error) {
	q := sqldb.Q("SELECT service, kind, subject, announced, since, seen_at, newest_at FROM millrace_incidents WHERE service = $1 ORDER BY kind, subject {lock}", service)
	return collect(ctx, tx.Querier, q, func(rows *sql.Rows, i *Incident) error {
		return rows.Scan(&i.Service, &i.Kind, &i.Subject, &i.Announced, micros{&i.Since}, micros{&i.Seen}, micros{&i.Newest})
	})
}

// Insert adds an empty row for [incidents.Update] to fill, and reports whether it is new.
func (incidents) Insert(ctx context.Context, tx *sqldb.Tx, i Incident) (bool, error) {
	return changed(tx.Exec(ctx, i.query(tx.InsertNew("millrace_incidents (service, kind, subject, announced, since, seen_at, newest_at) VALUES ($1, $2, $3, 0, 0, 0, 0)"))))
}

// Update stores the incident as seen now.
func (incidents) Update(ctx context.Context, tx *sqldb.Tx, i Incident) error {
	return tx.Do(ctx, i.query("UPDATE millrace_incidents SET announced = $4, since = $5, seen_at = {now}, newest_at = $6"+whereIncident,
		flag(i.Announced), i.Since.UnixMicro(), max(i.Newest.UnixMicro(), 0)))
}

// Delete ends the incident.
func (incidents) Delete(ctx context.Context, tx *sqldb.Tx, i Incident) error {
	return tx.Do(ctx, i.query("DELETE FROM millrace_incidents"+whereIncident))
}
