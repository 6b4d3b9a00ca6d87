//go:build integration

package browsertest_test

import (
	"context"
	"database/sql"
	"net/url"
	"strings"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/saga"
)

type checkout struct{ Order string }

var placed = router.NewTopic[checkout]("order.placed")

// declareCheckout adds a saga that fails at its last step, and whose refund is refused. An order whose name begins with "unpaid" waits instead.
func declareCheckout(_ *site, r *router.Router) {
	sg := saga.New[checkout](r, "checkout")
	saga.Start(sg, placed, func(c checkout) string { return c.Order }, func(_ context.Context, i *saga.Instance[checkout], c checkout) error {
		if i.State = c; !strings.HasPrefix(c.Order, "unpaid") {
			i.Skip("payment")
		}
		return nil
	})
	saga.Wait(sg, "payment", time.Hour)
	answers := map[string]error{"ship": saga.Refuse("no such street"), "undo charge": saga.Refuse("the card is closed")}
	for _, name := range []string{"reserve", "charge", "ship"} {
		step := saga.NewAction(name, router.NewTopic[checkout](name), router.NewTopic[checkout](name+".undo"))
		saga.Step(sg, step, time.Hour, func(c checkout) checkout { return c })
		step.Handle(r, func(context.Context, *sql.Tx, *checkout) error { return answers[name] },
			func(context.Context, *sql.Tx, checkout) error { return answers["undo "+name] })
	}
}

func (s *site) declareSchedules(r *router.Router) {
	s.Shipped.Schedule(r, "leap-day", "CRON_TZ=Asia/Shanghai 0 2 29 2 *", func(time.Time) []byte { return nil }, router.CatchUpAll())
	s.Paid.Schedule(r, strings.Repeat("rates", 12), "0 0 29 2 *", func(time.Time) []byte { panic("the list of rates is empty") })
}

func (b browser) moveASagaOn() {
	long := "<img src=x>" + strings.Repeat("long", 40)
	for _, id := range []string{"A-1042", long, "unpaid", "unpaid-2", "unpaid-3"} {
		_, err := placed.Send(b.Context(), b.Instance, checkout{id})
		require.NoError(b, err)
	}
	testenv.Eventually(b, "two stuck instances", func() bool {
		status, err := b.Instance.Admin().Status(b.Context())
		require.NoError(b, err)
		return len(status.Sagas) == 1 && status.Sagas[0].Stuck == 2 && status.Sagas[0].Running == 3
	})
	for name, address := range map[string]string{
		"saga-overview": "", "sagas": "sagas", "saga": "saga?saga=checkout&id=A-1042", "saga-waiting": "saga?saga=checkout&id=unpaid",
		"saga-confirm":  "confirm?do=mark-undone&saga=checkout&id=" + url.QueryEscape(long),
		"sagas-running": "sagas?saga=checkout&status=running", "sagas-confirm": "confirm?do=give-up&saga=checkout", "saga-journey": "follow?q=A-1042", "saga-map": "map",
	} {
		b.open(address)
		b.checkLooks(name)
	}

	b.look(1280, "light")
	b.open("map")
	b.see(".to .node.bad", "Saga checkout has 2 stuck instances")
	b.open("follow?q=A-1042")
	b.see("#summary", "the undo of charge was refused: the card is closed")
	b.click("#summary a.button")
	require.NoError(b, b.Instance.Admin().Pause(b.Context(), "checkout"))
	b.see("#concerns", "checkout is paused")
	b.run(chromedp.Click(css("#facts button")))
	b.see("#request", "asked to retry the undo of charge")
	require.Equal(b, "null", b.eval(`document.querySelector("#facts .danger")`), "a second request is offered")
	b.checkLooks("saga-request")
	require.NoError(b, b.Instance.Admin().Resume(b.Context(), "checkout"))
	b.look(1280, "light")
	b.until(`document.querySelector("#step-charge .n").textContent === "2" && !!document.querySelector("#facts .danger")`)
	b.click("#facts .danger")
	b.click("#confirm")
	b.see("#facts .badge", "undone")

	b.open("follow?q=A-1042")
	b.see("#summary", "is undone")
	b.see(".journey", "retried an undo")
	b.see(".journey", "marked as undone")

	b.open("saga?saga=checkout&id=unpaid")
	b.click("#timers a.button")
	b.click("#confirm")
	b.see("#facts", "payment did not come in time")

	const row = `[id="instance-checkout/unpaid-2"]`
	b.open("sagas")
	b.click(row + " .danger")
	b.click("#confirm")
	b.see(row+" .badge", "undone")
	require.Equal(b, "null", b.eval("document.querySelector('"+row+" .danger')"))

	b.open("sagas?saga=checkout&status=running")
	b.run(chromedp.SetValue(css("[name=name]"), "paymnet"))
	b.click("[value=give-up]")
	b.see("#banner", `is at step "payment", and not at "paymnet"`)
	require.Equal(b, "paymnet", b.eval(`document.querySelector("[name=name]").value`), "a refusal keeps the form")
	b.checkLooks("sagas-refused")
	b.run(chromedp.SetValue(css("[name=name]"), "payment"))
	b.click("[value=give-up]")
	b.see("h1", "Ask 1 instance of checkout to give up and undo?")
	b.click("#confirm")
	b.see("#outcome", "1 carried out, 0 failed, 0 still waiting")
	b.checkLooks("sagas-job")
}

// checkAPreparedMessage needs no reload to show that the only check has failed.
func (b browser) checkAPreparedMessage() {
	b.Prepare("charge-9")
	b.look(1280, "light")
	b.open("prepared")
	b.run(chromedp.Click(css("#live button")))
	b.see("#live", "checks ran out")
	b.checkLooks("prepared-checked")
	b.Prepare("charge-10")
	b.look(1280, "light")
	b.open("message?id=charge-10")
	b.run(chromedp.Click(css("#live .title button")))
	b.see("#live .events", "attempt 1 failed")
	b.checkLooks("prepared-message")
	b.look(1280, "light")
	b.click("#live .title .danger")
	b.click("#confirm")
	b.see(".title .badge", "rolled back")
	b.see(".events", "attempt 1 failed")
	b.see(".events", "night shift (console, 127.0.0.1) rolled back")
	require.NotContains(b, b.eval("document.body.innerText"), "discarded")
	b.checkLooks("rolled-back")
}

func (b browser) pauseASchedule() {
	_, err := b.Instance.Admin().FireCron(b.Context(), strings.Repeat("rates", 12), time.Time{})
	require.NoError(b, err)
	b.look(320, "light") // here the badge takes a line of its own
	b.open("schedules")
	b.see("#live", "failing")
	const button = "#schedule-leap-day button"
	at := b.middle(button)
	b.mouse(at, 1)
	b.see("#banner", "Paused schedule leap-day.")
	require.Equal(b, at, b.middle(button), "a click moved the button")
	b.checkLooks("schedules")
	require.NoError(b, b.Instance.Admin().ResumeCron(b.Context(), "leap-day"))
	b.until(`document.querySelector("#banner").textContent === ""`)
	b.look(1280, "light")

	b.click("#schedule-leap-day a.button")
	b.checkLooks("schedule-confirm")
	b.run(chromedp.SetValue(css("[name=tick]"), "2999-01-01 00:00:00Z"))
	_, err = chromedp.RunResponse(b.tab, chromedp.Click(css("#confirm")))
	require.NoError(b, err)
	b.see("#problem", "is in the future")
	require.Equal(b, "2999-01-01 00:00:00Z", b.eval(`document.querySelector("[name=tick]").value`), "a refusal keeps the form")
	b.checkLooks("schedule-refused")
	b.run(chromedp.SetValue(css("[name=tick]"), "2020-02-29 02:00:00+08:00"))
	b.click("#confirm")
	b.see("#banner", "publish a tick of schedule leap-day")
	b.until(`!document.querySelector("#live").textContent.includes("not published yet")`)
	b.AwaitState(b.Instance, b.Instance.Admin().Service()+"/leap-day@2020-02-28T18:00:00Z", admin.Consumed)
	b.see("#schedule-leap-day a[href^=message]", "2020-02-29 02:00:00+08:00")
	b.checkLooks("schedules-fired")

	fire := func(tick, banner string) {
		b.look(1280, "light")
		b.click("#schedule-leap-day a.button")
		b.run(chromedp.SetValue(css("[name=tick]"), tick))
		b.click("#confirm")
		b.see("#banner", banner)
		b.until(`!document.querySelector("#schedule-leap-day").textContent.includes("not published yet")`)
	}
	fire(" ", "publish a tick")
	fire(b.eval(`document.querySelector("#schedule-leap-day a[href^=message]").textContent`), "Already done")

	require.NoError(b, b.Instance.Admin().PauseCron(b.Context(), "leap-day"))
	b.Stored().TickAt(time.Unix(1, 0))
	b.open("schedules")
	b.click("#schedule-leap-day .switch")
	b.see(".dialog", "and drops no tick")
	b.checkLooks("schedule-resume")
}
