package router_test

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

type Export struct{ Months []string }

var ExportAsked = router.NewTopic[Export]("export.asked")

// exportMonth hangs in March, until its context ends.
func exportMonth(ctx context.Context, month string) error {
	if month == "March" {
		<-ctx.Done()
	}
	return ctx.Err()
}

func ExampleProgress() {
	a := newApp()
	r := a.Router

	ExportAsked.HandleExternal(r, "export", func(ctx context.Context, e Export) error {
		for i, month := range e.Months {
			router.Progress(ctx, i, len(e.Months), month)
			if err := exportMonth(ctx, month); err != nil {
				return err
			}
		}
		return nil
	})
	a.commit(func(ctx context.Context, tx *sql.Tx) error {
		return ExportAsked.Publish(ctx, r, tx, Export{[]string{"January", "February", "March", "April"}}, outbox.ID("EXPORT:7"))
	})

	go func() { // an operator
		ctx := context.Background()
		await := func(done func(admin.Outcome) bool) admin.Outcome {
			for ; ; time.Sleep(10 * time.Millisecond) {
				logs, err := r.Admin().Trace(ctx, "EXPORT:7")
				if must(err); len(logs[0].Handlers) > 0 && done(logs[0].Handlers[0]) {
					return logs[0].Handlers[0]
				}
			}
		}
		a.said <- await(func(o admin.Outcome) bool { return o.Run != nil && o.Run.Done == 2 }).Run.Progress()

		_, err := r.Admin().CancelRun(ctx, "export", "EXPORT:7")
		must(err)
		a.said <- fmt.Sprint(await(func(o admin.Outcome) bool { return !o.Cancelling }).State)
	}()

	a.print(2)
	// Output:
	// 2 of 4 (50%): March
	// cancelled
}
