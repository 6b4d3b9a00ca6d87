package admin

import (
	"context"
	"fmt"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/poisonstore"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/poison"
)

// Replay gives each selected message back to the handler that failed it, or to the outbox, oldest
// first. One that fails again gets a new entry, which this call leaves alone.
func (a *Admin) Replay(ctx context.Context, s Selection, b Bulk) (Result, error) {
	return a.resolve(ctx, "replay", s, b, func(ctx context.Context, tx *sqldb.Tx, service string, id int64) error {
		return poisonstore.Replay(ctx, tx, service, id, nil)
	})
}

// Discard gives up on the selected messages and frees their keys. The entries stay readable until they expire.
func (a *Admin) Discard(ctx context.Context, s Selection, b Bulk) (Result, error) {
	return a.resolve(ctx, "discard", s, b, poisonstore.Discard)
}

func (a *Admin) resolve(ctx context.Context, action string, s Selection, b Bulk, resolve func(context.Context, *sqldb.Tx, string, int64) error) (Result, error) {
	if s.String() == everything && !s.All {
		return Result{}, refuse("nothing is selected: name entries, give a filter, or ask for all")
	}
	s.State, s.AnyState = poison.Open, false
	j := job[poison.Entry]{Admin: a, Bulk: b, record: record{action: action, target: s.String()}}
	j.step = func(ctx context.Context, tx *sqldb.Tx, e poison.Entry) (touched, error) {
		if err := resolve(ctx, tx, a.cfg.Service, e.ID); err != nil {
			return touched{}, fmt.Errorf("%s entry %d: %w", action, e.ID, err)
		}
		return touched{Topic: e.Topic, ID: e.MessageID}, nil
	}
	for e, err := range a.selected(ctx, s) {
		if err != nil {
			return Result{}, err
		}
		if j.Matched, j.Through = j.Matched+1, e.ID; b.DryRun && e.State != poison.Open {
			j.skip(1, fmt.Sprintf("entry %d was %s", e.ID, e.State))
		}
	}
	s.Through = j.Through
	return j.run(ctx, a.selected(ctx, s))
}

// ReplayCorrected replays one entry with another payload. The entry keeps both.
func (a *Admin) ReplayCorrected(ctx context.Context, id int64, payload []byte) error {
	if len(payload) > a.cfg.MaxPayload {
		return refuse("%w: the payload is %d bytes and the limit is %d", envelope.ErrInvalid, len(payload), a.cfg.MaxPayload)
	}
	r := record{action: "replay_corrected", target: fmt.Sprint("entry ", id)}
	return a.change(ctx, &r, func(ctx context.Context, tx *sqldb.Tx) ([]touched, error) {
		e, err := poisonstore.Get(ctx, tx.Querier, a.cfg.Service, id)
		if err != nil {
			return nil, err
		}
		return []touched{{Topic: e.Topic, ID: e.MessageID}}, poisonstore.Replay(ctx, tx, a.cfg.Service, id, append([]byte{}, payload...))
	})
}
