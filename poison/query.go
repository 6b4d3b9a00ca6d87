package poison

import (
	"cmp"
	"context"
	"time"

	"github.com/millrace-go/millrace/internal/poisonstore"
	"github.com/millrace-go/millrace/internal/tables"
)

// Filter selects entries. An entry must match every field that is set.
type Filter struct {
	// State defaults to [Open], unless AnyState is set.
	State    State
	AnyState bool

	// Handler, Topic, MessageID, Key and Reason must be equal to the entry's.
	Handler string
	// Unsent selects the entries that have no handler.
	Unsent                bool
	Topic, MessageID, Key string
	Reason                Reason
	// Error is a part of the error's text, compared as bytes.
	Error string
	// Since and Until bound when the message became poison.
	Since, Until time.Time

	// After is the id of the last entry of the previous page.
	After int64
	// Limit defaults to 100.
	Limit int
}

func (s *Store) filter(f Filter) tables.EntryFilter {
	if f.State = cmp.Or(f.State, Open); f.AnyState {
		f.State = ""
	}
	return tables.EntryFilter{
		Service: s.service, State: string(f.State), Handler: f.Handler, Unsent: f.Unsent, Topic: f.Topic, MessageID: f.MessageID, Key: f.Key,
		Reason: string(f.Reason), Error: f.Error, Since: f.Since, Until: f.Until, After: f.After,
	}
}

// EntryOf is for Millrace's own packages, which read the rows of every service.
func EntryOf(e tables.Entry) Entry {
	return Entry{
		ID: e.ID, State: State(e.State), Handler: e.Handler, Topic: e.Topic, MessageID: e.MessageID, Key: e.Key, HoldsKey: e.Lane != 0,
		Reason: Reason(e.Reason), Error: e.Error, Size: e.Size, At: e.At, ResolvedAt: e.ResolvedAt,
	}
}

// List returns a page of entries, oldest first.
func (s *Store) List(ctx context.Context, f Filter) (entries []Entry, err error) {
	rows, err := tables.Poison.List(ctx, s.db.Pool(), s.filter(f), cmp.Or(max(f.Limit, 0), tables.DefaultPageSize))
	for _, row := range rows {
		entries = append(entries, EntryOf(row))
	}
	return entries, err
}

// Count returns how many entries match, whatever the limit.
func (s *Store) Count(ctx context.Context, f Filter) (n int, err error) {
	return tables.Poison.Count(ctx, s.db.Pool(), s.filter(f))
}

// Get returns an entry with its message.
func (s *Store) Get(ctx context.Context, id int64) (*Detail, error) {
	e, body, err := poisonstore.Read(ctx, s.db.Pool(), s.service, id)
	if err != nil {
		return nil, err
	}
	return &Detail{Entry: EntryOf(e), Message: body.Message, Attempts: tables.DecodeAttempts[Attempt](body.Attempts), Corrected: body.Corrected}, nil
}
