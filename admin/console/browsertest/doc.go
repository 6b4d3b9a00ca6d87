// Package browsertest tests the console in Chromium, under the integration build tag.
// It is a module of its own, so that users of Millrace do not inherit chromedp.
package browsertest
