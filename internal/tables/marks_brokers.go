package tables

import (
	"cmp"
	"context"
	"database/sql"
	"slices"
	"strings"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// A BrokerNote is a number that a service's backend remembers about a broker. Only Broker may have a slash in it.
type BrokerNote struct {
	Subject, Name, Broker string
	Value                 int64
}

func notesOf(service string) string { return "brokers/" + service + "/" }

func (n BrokerNote) mark(service string) string {
	return notesOf(service) + n.Subject + "/" + n.Name + "/" + n.Broker
}

// BrokerNotes returns a service's notes on a subject, or all of them if that is empty.
func (marks) BrokerNotes(ctx context.Context, s sqldb.Querier, service, subject string) (notes []BrokerNote, err error) {
	parent := strings.TrimSuffix(notesOf(service)+subject, "/")
	// The character 0 is the next after the slash.
	err = s.Each(ctx, sqldb.Q("SELECT name, value FROM millrace_marks WHERE name > $1 AND name < $2 ORDER BY name", parent+"/", parent+"0"), func(rows *sql.Rows) error {
		var n BrokerNote
		var rest string
		err := rows.Scan(&rest, &n.Value)
		n.Subject, rest, _ = strings.Cut(strings.TrimPrefix(rest, notesOf(service)), "/")
		n.Name, n.Broker, _ = strings.Cut(rest, "/")
		notes = append(notes, n)
		return err
	})
	return notes, err
}

// SaveBrokerNotes adds or replaces notes. It sorts them, so that two transactions lock in the same order.
func (t marks) SaveBrokerNotes(ctx context.Context, s sqldb.Querier, service string, notes []BrokerNote) error {
	slices.SortFunc(notes, func(a, b BrokerNote) int { return cmp.Compare(a.mark(service), b.mark(service)) })
	for _, n := range notes {
		if err := t.set(ctx, s, n.mark(service), n.Value); err != nil {
			return err
		}
	}
	return nil
}

// DeleteBrokerNotes deletes notes that [marks.BrokerNotes] has returned.
func (marks) DeleteBrokerNotes(ctx context.Context, s sqldb.Querier, service string, notes []BrokerNote) error {
	for _, n := range notes {
		if err := s.Do(ctx, sqldb.Q("DELETE FROM millrace_marks WHERE name = $1", n.mark(service))); err != nil {
			return err
		}
	}
	return nil
}
