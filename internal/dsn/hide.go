package dsn

import (
	"net/url"
	"regexp"
	"strings"
)

// EscapeHint says how to write a password in a URL.
const EscapeHint = "percent-encode any of @ / ? # % and spaces in the password"

// Hidden stands for a secret. Only what is recognised as harmless is shown, so a malformed value leaks nothing.
const Hidden = "xxxxx"

var (
	// A colon in an address may only start a port: anything else after one could be a password that lost its @.
	serverDSN = regexp.MustCompile(`^(?P<scheme>[a-z]+://)?(?P<login>(?P<user>[\w.%-]*:)?[^?]*@)?` +
		`(?P<address>(?:[\w./,()-]|\[[\da-fA-F:]+\]|:\d{1,5}[/,)])*(?::\d{1,5})?)(?P<query>\?[^@]*)?$`)
	sqliteDSN = regexp.MustCompile(`^((?:file:|[A-Z]:)?[^:@=?]*)(\?.*)?$`)
)

// HideURL keeps the user and the address of a URL or a MySQL DSN, and hides its password and parameters.
func HideURL(dsn string) string {
	parts := serverDSN.FindStringSubmatch(dsn)
	if parts == nil {
		return Hidden
	}
	scheme, login, user, address, query := parts[1], parts[2], parts[3], parts[4], parts[5]
	if scheme+user == "" { // key=value pairs, or a bare word that may be the password itself
		return hide("", dsn, "")
	}
	return scheme + hide(user, login, "@") + address + hide("?", query, "")
}

// Hide is [HideURL] for the DSN of any driver.
func Hide(driver, dsn string) string {
	if parts := sqliteDSN.FindStringSubmatch(dsn); driver == "sqlite" && parts != nil {
		return parts[1] + hide("?", parts[2], "")
	}
	return HideURL(dsn)
}

// hide returns the mark between before and after, or nothing if there is no secret.
func hide(before, secret, after string) string {
	if secret == "" {
		return ""
	}
	return before + Hidden + after
}

// HideWebhook keeps only the host: chat services put their token in the path or the query.
func HideWebhook(webhook string) string {
	parsed, err := url.Parse(webhook)
	if err != nil || parsed.Host == "" || PasswordSpills(webhook) {
		return hide("", webhook, "")
	}
	return parsed.Scheme + "://" + parsed.Host + "/" + Hidden
}

// PasswordSpills reports whether a URL is like scheme://user:12/34@host. A client would take part of that password for the address, and log it.
func PasswordSpills(serverURL string) bool {
	_, rest, _ := strings.Cut(serverURL, "://")
	end := strings.IndexAny(rest, "/?#")
	return end >= 0 && strings.Contains(rest[end:], "@")
}
