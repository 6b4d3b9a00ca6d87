package status

import (
	"context"

	"github.com/millrace-go/millrace/internal/tables"
)

// runsShown is for each handler.
const runsShown = 10

func (a Admin) tallyRuns(ctx context.Context, t *tally) error {
	for name, h := range t.handlers {
		if t.depth == glance || h.Running+h.Overdue == 0 {
			continue
		}
		rows, err := tables.Queue.Running(ctx, a.DB.Pool(), tables.HandlerQueue(a.Config.Service, name), t.rows, runsShown)
		if err != nil {
			return err
		}
		for _, row := range rows {
			if run := a.ShowRun(row); run != nil {
				h.Runs = append(h.Runs, *run)
			}
		}
	}
	return nil
}
