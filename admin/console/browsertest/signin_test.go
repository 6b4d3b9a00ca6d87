//go:build integration

package browsertest_test

import (
	"fmt"
	"strings"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
)

func (b browser) signInEachWay() {
	b.run(chromedp.Navigate(b.base + "audit"))
	b.see("h1", "Millrace console")
	b.checkLooks("signin")
	b.run(chromedp.SendKeys(css("[name=name]"), "ada"))
	b.load(chromedp.SendKeys(css("[name=token]"), token+kb.Enter))
	require.Equal(b, b.base+"audit", b.eval("location"))

	b.open("")
	b.see("#pulse", "Live")
	_, err := chromedp.Call(b.tab, network.ClearBrowserCookies, struct{}{})
	require.NoError(b, err)
	b.see("#pulse", "Sign in")

	b.eval(fmt.Sprintf("void (location.href = %q)", strings.Replace(b.link, token, "the-token-of-an-earlier-start", 1)))
	b.run(chromedp.WaitVisible(css("[role=alert]")))
	b.checkLooks("signin-refused")
	b.useLink(b.link)
	require.Equal(b, b.base, b.eval("location"))
	history, err := chromedp.Call(b.tab, page.GetNavigationHistory, struct{}{})
	require.NoError(b, err)
	for _, entry := range history.Entries {
		require.NotContains(b, entry.URL, "token")
	}
}

func (b browser) correctAMaskedPayload() {
	const card = "4000056655665556"
	b.Pay("declined", `{"order_id":4000123412341234,"pan":"`+card+`","currency":"XXX"}`)
	b.AwaitFailures(1)
	b.open("entry?entry=1")
	b.run(chromedp.Click(css(".correct summary")))
	require.NotContains(b, b.eval("document.documentElement.outerHTML"), card)
	b.checkLooks("masked")
	b.run(chromedp.SetValue(css("textarea"), strings.Replace(b.eval("document.querySelector('textarea').value"), "XXX", "EUR", 1)))
	b.click("#replay")
	b.click("#confirm")
	b.AwaitState(b.Instance, "declined", admin.Consumed)

	entry, err := b.Instance.Poison().Get(b.Context(), 1)
	require.NoError(b, err)
	require.JSONEq(b, `{"order_id":4000123412341234,"pan":"`+card+`","currency":"EUR"}`, string(entry.Corrected))
	done, err := b.Instance.Admin().Audit(b.Context(), 0, 1)
	require.NoError(b, err)
	require.Equal(b, "night shift (console, 127.0.0.1)", done[0].Actor)
}
