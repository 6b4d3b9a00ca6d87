package console_test

import (
	"context"
	"database/sql"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/admin/console"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

func TestALongRunShowsItsProgressAndCanBeCancelled(t *testing.T) {
	asked := router.NewTopic[int]("export.asked")
	s := newSite(t, console.Config{}, func(s *site) {
		asked.HandleExternal(s.Instance, "export", func(ctx context.Context, _ int) error {
			router.Progress(ctx, 3, 4, "<b>March</b>")
			<-ctx.Done()
			return ctx.Err()
		})
	})
	s.InTx(func(tx *sql.Tx) error { return asked.Publish(s.Context(), s.Instance, tx, 1, outbox.ID("e&1")) })
	s.AwaitStatus(s.Instance, "the run", func(st admin.Status) bool { return len(st.Handlers[0].Runs) == 1 })

	for _, address := range []string{"", "message?id=e%261"} {
		page := s.get(address)
		assert.Contains(t, page.text(), "3 of 4 (75%): <b>March</b>")
		assert.Contains(t, page.html, `max="4" value="3"`)
		assert.NotContains(t, page.html, "<b>March")
		assert.Contains(t, s.get(s.address(page, "cancel-run")).text(), "no compensation runs")
	}
	for _, list := range []string{"waiting?handler=export", "search?q=e%261&done=1"} {
		assert.Contains(t, s.get(s.address(s.get(list), "cancel-run")).text(), "no compensation runs", list)
	}
	readOnly := *s
	readOnly.base = s.mount(console.Config{ReadOnly: true})
	assert.NotContains(t, readOnly.get("").html, "cancel-run")

	assert.Regexp(t, "Cancelled message e&1 at export|has not returned yet", s.confirm(s.get(""), "cancel-run").text())
	s.AwaitState(s.Instance, "e&1", admin.Cancelled)
	page := s.get("message?id=e%261")
	assert.Regexp(t, "ops.* asked to cancel .* export cancelled", page.text())
	assert.NotContains(t, page.html, "cancel-run")
}

func TestADiscardNamesAHandlerThatIsRunningTheMessage(t *testing.T) {
	s := newSite(t, console.Config{}, func(s *site) {
		router.NewTopic[[]byte](paid.Name()).HandleExternal(s.Instance, "report", func(ctx context.Context, _ []byte) error {
			router.Progress(ctx, 1, 2, "")
			<-s.Context().Done()
			return nil
		})
	})
	s.Incident(0)
	s.AwaitStatus(s.Instance, "the run", func(st admin.Status) bool { return len(st.Handlers[1].Runs) == 1 })
	assert.Regexp(t, "Handler ledger gives up 1 message.*Handler report is running 1 message now", s.get("confirm?do=discard&entry=1").text())
}
