//go:build integration

package browsertest_test

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"
)

var screenshots = flag.String("screenshots", "", "save a picture of each page in this `directory`")

type (
	css  = chromedp.CSS
	step = chromedp.Action[chromedp.Void]
)

type browser struct {
	*site
	tab context.Context
}

// startChromium returns the context in which to open tabs.
func startChromium(t *testing.T) context.Context {
	path, err := exec.LookPath("chromium")
	require.NoError(t, err, "install chromium, as `make integration` does")
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("hide-scrollbars", true))...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	require.NoError(t, chromedp.Do(ctx))
	return ctx
}

func newTab(chromium context.Context, s *site) browser {
	b := newStrangersTab(chromium, s)
	b.useLink(s.link)
	return b
}

func newStrangersTab(chromium context.Context, s *site) browser {
	ctx, cancel := chromedp.NewContext(chromium)
	s.Cleanup(cancel)
	b := browser{s, ctx}
	b.run()
	return b
}

// useLink opens a sign-in link, and waits for the overview.
func (b browser) useLink(link string) {
	b.Helper()
	b.eval(fmt.Sprintf("void (location.href = %q)", link))
	b.run(chromedp.WaitVisible(css("#live")))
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
	b.until(fmt.Sprintf("document.querySelector(%q)?.textContent.includes(%q)", selector, text))
}

func (b browser) until(js string) {
	b.Helper()
	err := chromedp.Do(b.tab, chromedp.Poll[chromedp.Void](js, chromedp.WithPollingInterval(20*time.Millisecond), chromedp.WithPollingTimeout(time.Minute)))
	if err != nil {
		b.Fatalf("still not %s: %v\n%s", js, err, b.eval("location + document.body.innerText"))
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

type point struct{ X, Y float64 }

// middle returns where an element is on the screen.
func (b browser) middle(selector string) point {
	b.Helper()
	js := fmt.Sprintf("(r => ({X: r.x + r.width / 2, Y: r.y + r.height / 2}))(document.querySelector(%q).getBoundingClientRect())", selector)
	at, err := chromedp.Run(b.tab, chromedp.Evaluate[point](js))
	require.NoError(b, err)
	return at
}

// mouse moves to a point. If count is 1 it then clicks, and if it is 2 it makes the second click of a double click.
func (b browser) mouse(at point, count int64) {
	b.Helper()
	events := []input.DispatchMouseEventParams{{Type: "mouseMoved", X: at.X, Y: at.Y}}
	if count > 0 {
		press := input.DispatchMouseEventParams{Type: "mousePressed", X: at.X, Y: at.Y, Button: "left", ClickCount: count}
		release := press
		release.Type = "mouseReleased"
		events = append(events, press, release)
	}
	for _, event := range events {
		_, err := chromedp.Call(b.tab, input.DispatchMouseEvent, event)
		require.NoError(b, err)
	}
}
