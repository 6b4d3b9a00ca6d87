//go:build integration

package browsertest_test

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/outbox"
)

var screenshots = flag.String("screenshots", "", "save a picture of each page in this `directory`")

type (
	css  = chromedp.CSS
	step = chromedp.Action[chromedp.Void]
)

type browser struct {
	*shop
	tab context.Context
}

func newBrowser(s *shop) browser {
	path, err := exec.LookPath("chromium")
	require.NoError(s, err, "install chromium, as `make integration` does")
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	s.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("hide-scrollbars", true))...)
	s.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	s.Cleanup(cancel)
	b := browser{s, ctx}
	b.run()
	return b
}

func (b browser) run(steps ...step) {
	b.Helper()
	require.NoError(b, chromedp.Do(b.tab, steps...))
}

// load runs steps that lead to another page.
func (b browser) load(steps ...step) {
	b.Helper()
	response, err := chromedp.RunResponse(b.tab, steps...)
	require.NoError(b, err)
	require.EqualValues(b, http.StatusOK, response.Status)
}

func (b browser) open(page string)      { b.Helper(); b.load(chromedp.Navigate(b.base + page)) }
func (b browser) click(selector string) { b.Helper(); b.load(chromedp.Click(css(selector))) }

func (b browser) eval(js string) string {
	b.Helper()
	value, err := chromedp.Run(b.tab, chromedp.Evaluate[string]("String("+js+")"))
	require.NoError(b, err)
	return value
}

// see waits for an element to contain a text.
func (b browser) see(selector, text string) {
	b.Helper()
	js := fmt.Sprintf("document.querySelector(%q)?.textContent.includes(%q)", selector, text)
	err := chromedp.Do(b.tab, chromedp.Poll[chromedp.Void](js, chromedp.WithPollingInterval(20*time.Millisecond), chromedp.WithPollingTimeout(time.Minute)))
	if err != nil {
		b.Fatalf("no %q in %s: %v\n%s", text, selector, err, b.eval("location + document.body.innerText"))
	}
}

func (b browser) look(width int64, scheme string) {
	b.run(chromedp.EmulateViewport(width, 800))
	_, err := chromedp.Call(b.tab, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	require.NoError(b, err)
}

func (b browser) background() string {
	return b.eval("getComputedStyle(document.body).backgroundColor")
}

// TestInChromium shares one browser between its parts, which run in order.
func TestInChromium(t *testing.T) {
	b := newBrowser(newShop(t))
	complaints := chromedp.Console(b.tab)
	b.incident(4)
	b.publish("<img src=x onerror=document.title=1>"+strings.Repeat("long", 40), "<script>document.title=1</script>")
	b.publish("order-4", order(`"EUR"`), outbox.Key("account-0"))
	b.publish("reminder", order(`"EUR"`), outbox.After(time.Hour))
	b.prepare("charge-7")
	b.awaitPoison(6)

	b.followTheOverview()
	b.seeEveryPage()
	b.fixTheIncident()
	b.switchTheTheme()

	// A broken script, or anything that the content policy blocks, would have been logged by now.
	b.eval("console.log('the end')")
	for message, err := range complaints {
		require.NoError(t, err)
		require.Equal(t, "the end", message.Text)
		break
	}
	b.loseTheDatabase()
}

func (b browser) followTheOverview() {
	b.open("")
	b.click(`[aria-label="Pause sms"]`)
	b.see(".concerns", "sms is paused")
	b.run(chromedp.Focus(css(`[aria-label="Resume sms"]`)))
	b.publish("order-5", order(`"JPY"`))
	b.see("#poison", "7")
	b.load(chromedp.KeyEvent(kb.Enter)) // the focus has outlived the update
	b.see(".notice", "Resumed")
}

func (b browser) seeEveryPage() {
	for name, page := range map[string]string{
		"overview": "", "poison": "poison", "entries": "entries", "entry": "entry?entry=5", "message": "message?id=order-0", "audit": "audit",
		"search": "search?q=account-0", "scheduled": "scheduled", "prepared": "prepared", "confirm": "confirm?do=discard&all=1",
	} {
		b.open(page)
		require.Contains(b, b.eval("document.title"), "Millrace")
		for look, width := range map[string]int64{"light": 1280, "dark": 920, "phone": 360} {
			b.look(width, strings.Replace(look, "phone", "light", 1))
			require.Equal(b, fmt.Sprint(width), b.eval("document.documentElement.scrollWidth"), "%s spills over at %dpx", name, width)
			if *screenshots != "" {
				png, err := chromedp.Run(b.tab, chromedp.FullScreenshot(100))
				require.NoError(b, err)
				require.NoError(b, os.WriteFile(filepath.Join(*screenshots, name+"-"+look+".png"), png, 0o600))
			}
		}
	}
}

func (b browser) fixTheIncident() {
	b.look(1280, "light")
	b.open("entry?entry=5")
	b.run(chromedp.Click(css(".correct summary")), chromedp.SetValue(css("textarea"), order(`"EUR"`)))
	b.click(".correct button")
	b.awaitState("panicky", admin.Consumed)

	b.fixed.Store(true)
	b.open("")
	b.click(".concerns a")
	b.click(".group .primary")
	b.see("h1", "Replay 5 messages?")
	b.click("#confirm")
	b.see("#outcome", "5 handled, 0 failed again, 0 still waiting")
	b.awaitState("order-4", admin.Consumed)

	b.open("entries")
	b.run(chromedp.Click(css("#every")))
	b.click("[value=discard]")
	b.click("#confirm")
	b.see(".empty", "No open poison")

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

func (b browser) loseTheDatabase() {
	b.open("")
	_, err := b.db.Exec("ALTER TABLE millrace_poison RENAME TO away")
	require.NoError(b, err)
	b.see("#pulse", "Not updated since")
	_, err = b.db.Exec("ALTER TABLE away RENAME TO millrace_poison")
	require.NoError(b, err)
	b.see("#pulse", "Live")
}
