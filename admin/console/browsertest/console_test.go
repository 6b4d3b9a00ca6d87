//go:build integration

package browsertest_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/testenv/testshop"
	"github.com/millrace-go/millrace/outbox"
)

// TestInChromium shares one browser between its parts, which run in order.
func TestInChromium(t *testing.T) {
	chromium := startChromium(t)
	t.Run("signing in", func(t *testing.T) { // first, because the tabs share their cookies
		b := newStrangersTab(chromium, newSite(t, setup{"sqlite", "sql", 1}))
		b.signInEachWay()
		b.correctAMaskedPayload()
	})
	for _, on := range []setup{{"sqlite", "sql", 1}, {"postgres", "amqp", 2}} {
		t.Run(on.driver, func(t *testing.T) {
			b := newTab(chromium, newSite(t, on))
			complaints := chromedp.Console(b.tab)
			b.Incident(4)
			b.Pay("<img src=x onerror=document.title=1>"+strings.Repeat("long", 40), "<script>document.title=1</script>")
			b.Pay("order-4", testshop.Order(`"EUR"`), outbox.Key("account-0"))
			b.AwaitFailures(6)
			b.delayAndPrepare()

			b.followTheOverview()
			b.seeEveryPage(on.driver)
			b.keepThePlace()
			b.correctAPayload()
			b.fixTheIncident()
			b.switchTheTheme()
			b.blockStorage()

			// A broken script, or anything that the content policy blocks, would have been logged by now.
			b.eval("console.log('the end')")
			for message, err := range complaints {
				require.NoError(t, err)
				if strings.Contains(message.Text, "status of 400") { // the refused correction
					continue
				}
				require.Equal(t, "the end", message.Text)
				break
			}
			b.loseTheDatabase()
		})
	}
	t.Run("sagas and schedules", func(t *testing.T) {
		b := newTab(chromium, newSite(t, setup{"sqlite", "sql", 1}, declareCheckout, (*site).declareSchedules))
		b.moveASagaOn()
		b.pauseASchedule()
		b.checkAPreparedMessage()
	})
	t.Run("tenants", func(t *testing.T) {
		newTab(chromium, newSite(t, setup{"sqlite", "sql", 1})).seeWhoIsWaiting()
	})
}

func (b browser) delayAndPrepare() {
	for i := range 6 {
		require.NoError(b, b.Instance.Outbox().Publish(b.Shipped.Name(), outbox.NewMessage(nil, outbox.ID(fmt.Sprint("reminder-", i)), outbox.After(time.Hour))))
	}
	b.Prepare("charge-7")
	b.Prepare("charge-8")
	require.NoError(b, b.Instance.Admin().Settle(b.Context(), "", "charge-8", outbox.Unknown))
	b.AwaitState(b.Instance, "charge-8", admin.Dead)
}

func (b browser) followTheOverview() {
	const button = "#handler-sms button"
	b.look(1280, "light")
	b.open("?span=1h")
	b.eval("document.getElementById('handlers').scrollIntoView()")
	at := b.middle(button)
	b.mouse(at, 1)
	b.see(".concerns", "sms is paused")
	b.see("#banner", "Paused handler sms.")
	require.InDelta(b, at.Y, b.middle(button).Y, 1, "a click moved the button")
	b.mouse(at, 2)

	// A live update adds one line above the button, and another operator's action takes one away.
	require.NoError(b, b.Instance.Admin().PauseForwarding(b.Context()))
	b.see(".concerns", "The outbox is paused")
	require.InDelta(b, at.Y, b.middle(button).Y, 1, "a new line moved the button")
	done, err := b.Instance.Admin().Audit(b.Context(), 0, 2)
	require.NoError(b, err)
	require.Equal(b, "pause handler sms", done[1].Action+" "+done[1].Target, "the second click did something")
	require.NoError(b, b.Instance.Admin().ResumeForwarding(b.Context()))
	require.NoError(b, b.Instance.Admin().Resume(b.Context(), "sms"))
	b.until(`document.querySelector("#banner").textContent === "" && !document.querySelector(".concerns").textContent.includes("paused")`)
	require.InDelta(b, at.Y, b.middle(button).Y, 1, "fewer lines moved the button")

	b.run(chromedp.KeyEvent(kb.Enter)) // the focus has outlived the updates
	b.see("#banner", "Paused handler sms.")
	require.Equal(b, "?span=1h", b.eval("location.search"))

	// On a tall screen the page cannot scroll.
	b.run(chromedp.EmulateViewport(1280, 2000))
	at = b.middle(button)
	b.mouse(at, 1)
	b.see("#banner", "Resumed handler sms.")
	require.InDelta(b, at.Y, b.middle(button).Y, 1, "a page that cannot scroll moved the button")
}

func (b browser) seeEveryPage(prefix string) {
	for name, address := range map[string]string{
		"overview": "", "poison": "poison", "entries": "entries", "entry": "entry?entry=5", "message": "message?id=order-4", "audit": "audit",
		"search": "search?q=account-0", "scheduled": "scheduled", "prepared": "prepared", "confirm": "confirm?do=discard&all=1",
		"waiting": "waiting?handler=ledger", "unresolved": "message?id=charge-8", "cancel": "confirm?do=cancel&id=reminder-0", "no-match": "poison?error=none",
	} {
		b.open(address)
		require.Contains(b, b.eval("document.title"), "Millrace")
		b.checkLooks(prefix + "-" + name)
	}
}

// checkLooks requires the page to fit each width, and saves its pictures.
func (b browser) checkLooks(name string) {
	for look, width := range map[string]int64{"light": 1280, "dark": 920, "phone": 320} {
		b.look(width, strings.Replace(look, "phone", "light", 1))
		assert.Equal(b, fmt.Sprint(width), b.eval("document.documentElement.scrollWidth"), "%s spills over at %dpx", name, width)
		assert.Equal(b, "false", b.eval("[...document.querySelectorAll('.card')].some(c => c.scrollWidth > c.clientWidth)"), "a card of %s spills over at %dpx", name, width)
		if *screenshots != "" {
			png, err := chromedp.Run(b.tab, chromedp.FullScreenshot(100))
			require.NoError(b, err)
			require.NoError(b, os.WriteFile(filepath.Join(*screenshots, name+"-"+look+".png"), png, 0o600))
		}
	}
}

func (b browser) keepThePlace() {
	b.look(320, "light")
	b.open("scheduled?topic=" + b.Shipped.Name())
	b.eval("scrollTo(0, 500)")
	cancel := func() {
		b.load(chromedp.Evaluate[chromedp.Void](`void document.querySelector("tr:nth-child(3) .danger").click()`))
	}
	const place = `scrollY + location.search`
	before := b.eval(place)
	cancel()
	b.click(".dialog a.button")
	require.Equal(b, before, b.eval(place), "after Go back")
	cancel()
	b.click("#confirm")
	b.see("#banner", "Cancelled message reminder-2.")
	require.Equal(b, before, b.eval(place), "after the action")
}

func (b browser) correctAPayload() {
	b.open("entry?entry=5")
	b.run(chromedp.Click(css(".correct summary")), chromedp.SetValue(css("textarea"), "{\n\"currency\": EUR}"))
	b.see("#replay", "Replay corrected")
	_, err := chromedp.RunResponse(b.tab, chromedp.Click(css("#replay")))
	require.NoError(b, err)
	b.see("[role=alert]", "Line 2")
	require.Equal(b, "true", b.eval("document.querySelector('[role=alert]').getBoundingClientRect().bottom < innerHeight"), "the refusal is in view on a phone")
	b.checkLooks("refused")

	b.run(chromedp.SetValue(css("textarea"), testshop.Order(`"EUR"`)))
	b.click("#replay")
	b.click("#confirm")
	b.see("#outcome", "1 handled")
	b.open("entry?entry=5")
	b.see("main", "Corrected payload")
	b.checkLooks("corrected")
	b.AwaitState(b.Instance, "panicky", admin.Consumed)
}

func (b browser) fixTheIncident() {
	b.look(1280, "light")
	b.Fixed.Store(true)
	b.open("")
	b.click("[id^=concern-poison] a")
	b.click(".group .primary")
	b.see("h1", "Replay 4 messages?")
	b.click("#confirm")
	b.see("#outcome", "4 handled, 0 failed again, 0 still waiting")
	b.see("#pulse", "Up to date")
	b.checkLooks("job")
	for _, name := range []string{"jobs", "map", "follow"} {
		b.open(name + "?q=order-4")
		b.checkLooks(name)
	}
	b.look(1280, "light")
	b.AwaitState(b.Instance, "order-4", admin.Consumed)

	b.open("entries")
	b.eval(`addEventListener("submit", (event) => { document.title += event.submitter.value })`)
	b.run(chromedp.Click(css("#every")), chromedp.KeyEvent(kb.Enter))
	require.Regexp(b, "^Poison entries.*Millrace$", b.eval("document.title"), "Enter on a checkbox")
	b.click("[value=discard]")
	b.click("#confirm")
	b.AwaitFailures(0)

	b.run(chromedp.KeyEvent("/"))
	require.Equal(b, "search", b.eval("document.activeElement.id"))
	// chromedp types a key's character even if the page has taken the key.
	b.load(chromedp.KeyEvent(kb.Backspace + "order-0" + kb.Enter))
	b.see(".events", "ledger consumed")
}

func (b browser) switchTheTheme() {
	light := b.background()
	b.look(1280, "dark")
	require.NotEqual(b, light, b.background())
	b.run(chromedp.Click(css("#theme")))
	b.open("audit")
	require.Equal(b, light, b.background(), "the choice outlives the page")
}

// blockStorage does what a browser does when site data is blocked: any use of localStorage throws.
func (b browser) blockStorage() {
	_, err := chromedp.Call(b.tab, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{
		Source: `Object.defineProperty(window, "localStorage", { get() { throw new DOMException("blocked", "SecurityError") } })`,
	})
	require.NoError(b, err)
	light := b.background()
	b.open("")
	b.see("#pulse", "Live")
	require.NotEqual(b, light, b.background(), "the stored choice cannot be read")
	b.run(chromedp.Click(css("#theme")))
	require.Equal(b, light, b.background())
}

func (b browser) loseTheDatabase() {
	restore := b.Stored().Poison().Hide()
	b.see("#pulse", "Not updated since")
	restore()
	b.see("#pulse", "Live")
}
