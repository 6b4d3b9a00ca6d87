package main

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/router"
)

func TestAnOperatorWatchesAndCancelsALongRun(t *testing.T) {
	b := sqliteBank(t)
	b.Config.Handlers = map[string]router.HandlerConfig{"export": {Timeout: time.Hour}}
	r := b.Router()
	b.topic.HandleExternal(r, "export", func(ctx context.Context, amount int) error {
		if amount == 1 {
			router.Progress(ctx, 1200, 5000, "\x1b[2Jorders")
			<-ctx.Done()
		}
		return ctx.Err()
	})
	b.Start(r)
	b.pay(1, 2)
	b.await("the run", func(h admin.HandlerStatus) bool { return len(h.Runs) == 1 && h.Runs[0].Done > 0 && h.Backlog == 1 })

	const progress = `1,200 of 5,000 \(24%\): \\x1b\[2Jorders`
	assert.Regexp(t, `(?s)1 running.*RUNNING +MESSAGE +FOR +PROGRESS\nexport +PAY:1 +\S+ +`+progress, b.run(0, "status"))
	assert.Regexp(t, `export +running .*`+progress, b.run(0, "trace PAY:1"))
	assert.Equal(t, 5000, read[[]admin.Log](b, 0, "trace PAY:1")[0].Handlers[0].Run.Total)

	b.typing("n\n", exitRefused, "cancel", "export", "PAY:1")
	assert.Contains(t, b.run(0, "audit"), "Nothing has been changed")
	assert.Contains(t, b.run(exitRefused, "cancel export PAY:2 --yes"), "too late: export has handled")
	b.run(exitNotFound, "cancel export PAY:3 --yes")
	b.run(exitNotFound, "cancel import PAY:1 --yes")

	b.typing("y\n", 0, "cancel", "export", "PAY:1")
	b.AwaitState(r, "PAY:1", admin.Cancelled)
	assert.Contains(t, b.run(0, "cancel export PAY:1 --yes"), "Message PAY:1 is cancelled at export.")
	assert.Regexp(t, `ops +asked to cancel +1 +handler export`, b.run(0, "audit"))
}
