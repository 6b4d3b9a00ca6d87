package admin

import (
	"context"
	"fmt"
	"time"

	"github.com/millrace-go/millrace/internal/tables"
)

// Backfill describes a backfill that is under way. Its handler runs nothing until it is done.
type Backfill struct {
	StartedAt time.Time `json:"started_at"`
	// Phase is "waiting" for the transport and for sends that are under way, "copying" the history, or "ordering" live messages behind it.
	Phase string `json:"phase"`
	// Copied counts the messages so far, and Reached is when the last row that it has read was sent.
	Copied  int64     `json:"copied"`
	Reached time.Time `json:"reached"`
	// Error says why it does not move, if that is known.
	Error string `json:"error,omitempty"`
}

func (a *Admin) tallyBackfills(ctx context.Context, t *tally) error {
	backfills, err := tables.Backfills.UnderWay(ctx, a.db.Pool())
	for _, b := range backfills {
		if _, service, handler := tables.SplitQueue(b.Queue); service == a.cfg.Service && t.handlers[handler] != nil {
			t.handlers[handler].Backfill = &Backfill{StartedAt: b.StartedAt, Phase: string(b.Phase), Copied: b.Copied, Reached: b.Read.SentAt, Error: b.Error}
		}
	}
	return err
}

func (b *Backfill) describe() string {
	if b.Phase == string(tables.PhaseWaiting) {
		return "has not started: its backfill waits for the transport, or for sends that are under way"
	}
	return fmt.Sprintf("has not started: its backfill has copied %s, sent up to %s UTC", counted(b.Copied, "message"), b.Reached.UTC().Format(time.DateTime))
}
