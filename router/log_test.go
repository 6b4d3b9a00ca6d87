package router_test

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"log"
	"log/slog"
	"os"
	"strings"
	"testing"
	"testing/slogtest"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/routertest"
)

func ExampleLogHandler() {
	slog.SetDefault(slog.New(router.LogHandler(slog.NewJSONHandler(os.Stderr, nil))))
}

func TestLogLinesNameTheMessage(t *testing.T) {
	t.Parallel()
	for name, opts := range map[string][]router.HandlerOption{"alone": nil, "in a group": {router.GroupCommit(10)}} {
		var out bytes.Buffer
		logger := slog.New(router.LogHandler(slog.NewTextHandler(&out, nil))).With("app", "shop")
		h, paid := routertest.New(t, router.Config{}), router.NewTopic[int]("paid")
		paid.Handle(h.Router, "ledger", func(ctx context.Context, _ *sql.Tx, cents int) error {
			if router.Message(ctx).Attempt == 1 {
				logger.InfoContext(ctx, "booking", "cents", cents)
				return errors.New("not yet")
			}
			logger.WithGroup("bank").With("name", "b").InfoContext(ctx, "refused", "code", 7)
			return middleware.Permanent(errors.New("refused"))
		}, append(opts, paid.Compensate(func(ctx context.Context, _ *sql.Tx, _ int, _ poison.Entry) error {
			logger.InfoContext(ctx, "refunding")
			return nil
		}))...)
		routertest.Deliver(h, paid, 250, outbox.ID("p1"), outbox.Key("account 7"))
		logger.InfoContext(t.Context(), "done")

		const message = `app=shop millrace.id=p1 millrace.key="account 7"`
		for _, want := range []string{
			"msg=booking " + message + " millrace.attempt=1 millrace.handler=ledger millrace.topic=paid cents=250",
			"msg=refused " + message + " millrace.attempt=2 millrace.handler=ledger millrace.topic=paid bank.name=b bank.code=7",
			"msg=refunding " + message,
			"msg=done app=shop",
		} {
			require.Contains(t, out.String(), want+"\n", name)
		}
	}
}

func TestLogLinesNameTheBatch(t *testing.T) {
	t.Parallel()
	var out bytes.Buffer
	logger := slog.New(router.LogHandler(slog.NewTextHandler(&out, nil)))
	h, paid := routertest.New(t, router.Config{}), router.NewTopic[int]("paid")
	paid.HandleBatch(h.Router, "ledger", func(ctx context.Context, _ *sql.Tx, _ []int) error {
		logger.InfoContext(ctx, "booking")
		return nil
	})
	routertest.Deliver(h, paid, 250)
	require.Contains(t, out.String(), "msg=booking millrace.batch=1 millrace.handler=ledger millrace.topic=paid\n")
}

func TestLogHandlerKeepsSlogsRules(t *testing.T) {
	t.Parallel()
	var out bytes.Buffer
	slogtest.Run(t, func(*testing.T) slog.Handler {
		out.Reset()
		return router.LogHandler(slog.NewJSONHandler(&out, nil))
	}, func(t *testing.T) (line map[string]any) {
		require.NoError(t, json.Unmarshal(out.Bytes(), &line))
		return line
	})
}

func TestLogHandlerCanWrapTheDefault(t *testing.T) {
	first, writer, flags := slog.Default(), log.Writer(), log.Flags()
	t.Cleanup(func() { slog.SetDefault(first); log.SetOutput(writer); log.SetFlags(flags) })
	var out strings.Builder
	log.SetOutput(&out)
	slog.SetDefault(slog.New(router.LogHandler(first.Handler())))
	slog.Info("no deadlock")
	require.Contains(t, out.String(), "no deadlock")
}
