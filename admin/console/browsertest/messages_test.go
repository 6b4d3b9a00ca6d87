//go:build integration

package browsertest_test

import (
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/seal"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/testkeys"
	"github.com/millrace-go/millrace/internal/testenv/testshop"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

func TestMessagesInChromium(t *testing.T) {
	chromium := startChromium(t)
	for name, part := range map[string]func(browser){
		"an edit is seen before it is sent": browser.editAndGoBack,
		"forms are kept":                    browser.keepForms,
	} {
		t.Run(name, func(t *testing.T) { part(newTab(chromium, newSite(t, setup{"sqlite", "sql", 1}))) })
	}
	// A pause comes before the start, because a running instance takes a moment to see it.
	paused := func(t *testing.T, pause func(*admin.Admin) error) browser {
		return newTab(chromium, newSite(t, setup{"sqlite", "sql", 1}, func(s *site, r *router.Router) {
			s.Start(s.Open())()
			s.Instance = r
			require.NoError(t, pause(r.Admin()))
		}))
	}
	t.Run("each handler has its state", func(t *testing.T) {
		paused(t, func(a *admin.Admin) error { return a.Pause(t.Context(), "warehouse") }).discardAtOneHandler()
	})
	t.Run("a cancel shows all that goes", func(t *testing.T) {
		paused(t, func(a *admin.Admin) error { return a.PauseForwarding(t.Context()) }).cancelTwins()
	})
	t.Run("a download gives what is shown", func(t *testing.T) {
		newTab(chromium, newSite(t, setup{"sqlite", "sql", 1}, func(s *site, r *router.Router) {
			instance.Of(r.Store()).Sealer.Configure("", map[string]string{s.Paid.Name(): seal.ModeRequire}, testkeys.New("k1"))
		})).downloadUnsealed()
	})
}

// back presses the browser's Back button, and waits until js is true. chromedp cannot poll or click in a page that comes from the browser's cache.
func (b browser) back(js string) {
	b.Helper()
	b.eval("history.back()")
	testenv.Eventually(b.T, js, func() bool {
		holds, _ := chromedp.Run(b.tab, chromedp.Evaluate[bool](js)) // it fails while the page changes
		return holds
	})
}

func (b browser) editAndGoBack() {
	b.Incident(0)
	b.open("message?id=panicky")
	b.checkLooks("message-dead")
	b.click(".track a[href*=correct]")
	b.until(`document.querySelector(".correct").open`)

	b.open("entry?entry=1")
	b.run(chromedp.Click(css(".correct summary")), chromedp.SetValue(css("textarea"), testshop.Order(`"JPY"`)))
	b.click(".facts a")
	b.back(`document.querySelector("textarea").value.includes("JPY") && document.querySelector(".correct").open`)
	require.Equal(b, "Replay corrected", b.eval(`document.querySelector("#replay").textContent`))

	b.load(chromedp.Evaluate[chromedp.Void](`void document.querySelector("#replay").click()`))
	b.see("#difference .bad", `"currency": null`)
	b.see("#difference .good", `"currency": "JPY"`)
	b.checkLooks("difference")
	b.AwaitState(b.Instance, "panicky", admin.Dead)
	b.click("[value=edit]")
	require.Contains(b, b.eval(`document.querySelector("textarea").value`), "JPY", "Go back keeps the edit")
	b.checkLooks("editing")

	b.click("#replay")
	b.click("#confirm")
	b.see("#outcome.bad", "0 handled, 1 failed again")
	b.see("#failures", "no exchange rate for JPY")
}

func (b browser) discardAtOneHandler() {
	a := b.Instance.Admin()
	for _, id := range []string{"first", "second"} {
		b.Pay(id, testshop.Order(`"JPY"`), outbox.Key("ann"))
	}
	b.AwaitFailures(1)
	b.AwaitStatus(b.Instance, "waiting messages", func(s admin.Status) bool { return s.Handlers[0].Blocked == 1 && s.Handlers[2].Backlog == 2 })
	b.open("waiting?handler=warehouse")
	b.see(`[data-label="Next try"]`, "handler is paused")
	b.checkLooks("waiting-paused")
	b.click("tr:nth-child(2) .danger")
	b.see(".dialog", "never runs at this handler again")
	b.open("search?q=ann")
	b.see(".states", "ledger dead")
	b.see(".states", "warehouse sent paused")
	b.checkLooks("search-handlers")
	b.click(".do .danger")
	b.see("#who", "Handler ledger gives up 1 message. Handler warehouse still gets 1 message.")
	b.checkLooks("discard-who")

	require.NoError(b, a.Pause(b.Context(), "ledger"))
	b.open("confirm?do=replay&entry=1")
	b.click("#confirm")
	b.see("#outcome.warn", "1 still waiting, handler ledger is paused")
}

func (b browser) cancelTwins() {
	for i, payload := range []string{"the first", "the second"} {
		b.Pay("twin", payload, outbox.After(time.Duration(i+1)*time.Hour))
	}
	b.Pay("timer", "{}", outbox.After(time.Minute))
	instance.Of(b.Instance.Store()).Advance(2 * time.Minute)

	b.open("scheduled")
	b.checkLooks("scheduled-paused")
	b.click("tr:nth-child(2) .danger")
	b.see("h1", "Cancel 2 messages")
	b.see(".dialog", "the first")
	b.see(".dialog", "the second")
	b.checkLooks("twins")
	b.click("#confirm")
	b.see("#banner", "Cancelled 2 messages with the id twin.")
	b.back(`document.querySelector("#problem").textContent.includes("it is cancelled") && !document.querySelector("#confirm")`)

	b.open("waiting")
	b.see(`[data-label="Next try"]`, "forwarding is paused")
	b.click(".do .danger")
	b.click("#confirm")
	b.AwaitState(b.Instance, "timer", admin.Cancelled)
}

func (b browser) keepForms() {
	b.Incident(4)
	b.open("")
	b.see(".concerns", "no exchange rate for JPY") // the newest error is a rare one
	b.open("poison")
	b.run(chromedp.SetValue(css("[name=words]"), " "))
	b.click(".filter button")
	b.see(".title", "5 messages")
	b.run(chromedp.SetValue(css("[name=words]"), "nobody"))
	b.click(".filter button")
	b.see(".empty", "No match")
	b.run(chromedp.SetValue(css("[name=words]"), "JPY ledg exchange"))
	b.click(".filter button")
	b.see(".title", "4 messages")
	b.click(".group .end a")
	b.see(".filter", "book #: no exchange rate for JPY")
	b.checkLooks("entries-group")

	const ticked = `[...document.querySelectorAll("[name=entry]:checked")].map((box) => box.value)`
	b.eval(`document.querySelectorAll("[name=entry]").forEach((box, i) => (box.checked = i % 2))`)
	before := b.eval(ticked)
	b.click("[value=replay]")
	b.click(".dialog a.button")
	require.Equal(b, before, b.eval(ticked), "Go back keeps the ticks")

	b.click("[value=replay]")
	b.run(chromedp.SetValue(css("[name=rate]"), "1e3")) // a browser takes this for a number
	_, err := chromedp.RunResponse(b.tab, chromedp.Click(css("#confirm")))
	require.NoError(b, err)
	b.see("#problem", "give a whole number")
	require.Equal(b, "1e3", b.eval(`document.querySelector("[name=rate]").value`))
	b.checkLooks("refused-rate")

	_, err = b.Instance.Admin().Replay(b.Context(), admin.Selection{Words: "JPY"}, admin.Bulk{Rate: 0.001, Detach: true})
	require.NoError(b, err)
	b.open("poison")
	b.see(".group", "job 1 is running")
	b.checkLooks("group-job")

	b.look(320, "light")
	b.click(".group:last-of-type .danger")
	b.click("#confirm")
	b.see("#banner", `Discarded 1 message (handler "ledger", error "panic: the currency is nil")`)
	b.eval("scrollTo(0, document.body.scrollHeight)")
	require.Equal(b, "0", b.eval(`[...document.querySelectorAll("main :is(button, .button)")]
		.filter((button) => button.getBoundingClientRect().bottom > document.querySelector("#banner p").getBoundingClientRect().top).length`), "buttons under the banner")
	b.checkLooks("banner")
}

func (b browser) downloadUnsealed() {
	b.Pay("sealed", testshop.Order(`"JPY"`))
	b.AwaitFailures(1)
	b.open("entry?entry=1")
	b.click("form[action^=unseal] button")
	b.see("pre", "JPY")
	b.checkLooks("unsealed")
	b.eval(`void fetch(document.querySelector(".head form").action, { method: document.querySelector(".head form").method })
		.then((answer) => answer.text()).then((text) => (window.downloaded = text))`)
	b.until(`window.downloaded?.includes("JPY")`)
}
