package router

import (
	"net/url"
	"regexp"
	"strings"
)

// Redaction shows what it recognises as harmless and hides the rest, so a malformed value leaks nothing.
const hiddenSecret = "xxxxx"

var (
	// A colon in an address may only start a port: anything else after one could be a password that lost its @.
	serverDSN = regexp.MustCompile(`^(?P<scheme>[a-z]+://)?(?P<login>(?P<user>[\w.%-]*:)?[^?]*@)?` +
		`(?P<address>(?:[\w./,()-]|\[[\da-fA-F:]+\]|:\d{1,5}[/,)])*(?::\d{1,5})?)(?P<query>\?[^@]*)?$`)
	sqliteDSN = regexp.MustCompile(`^((?:file:|[A-Z]:)?[^:@=?]*)(\?.*)?$`)
)

// hideURL keeps the user and the address of a URL or a MySQL DSN, and hides its password and parameters.
func hideURL(dsn string) string {
	parts := serverDSN.FindStringSubmatch(dsn)
	if parts == nil {
		return hiddenSecret
	}
	scheme, login, user, address, query := parts[1], parts[2], parts[3], parts[4], parts[5]
	if scheme+user == "" { // key=value pairs, or a bare word that may be the password itself
		return hide("", dsn, "")
	}
	return scheme + hide(user, login, "@") + address + hide("?", query, "")
}

func hideDSN(driver, dsn string) string {
	if parts := sqliteDSN.FindStringSubmatch(dsn); driver == "sqlite" && parts != nil {
		return parts[1] + hide("?", parts[2], "")
	}
	return hideURL(dsn)
}

// hide returns the mark between before and after, or nothing if there is no secret.
func hide(before, secret, after string) string {
	if secret == "" {
		return ""
	}
	return before + hiddenSecret + after
}

func isPEM(text string) bool { return strings.Contains(text, "-----BEGIN") }

// hideWebhook keeps only the host: chat services put their token in the path or the query.
func hideWebhook(webhook string) string {
	parsed, err := url.Parse(webhook)
	if err != nil || parsed.Host == "" || passwordSpills(webhook) {
		return hide("", webhook, "")
	}
	return parsed.Scheme + "://" + parsed.Host + "/" + hiddenSecret
}

// redacted resolves c if it is valid, and hides its secrets.
func (c Config) redacted() Config {
	if resolved, err := c.resolve(); err == nil {
		c = resolved
	}
	c.Database, c.Transport, c.Redis, c.Alerts = c.Database.redacted(), c.Transport.redacted(), c.Redis.redacted(), c.Alerts.redacted()
	return c
}

func (c DatabaseConfig) redacted() DatabaseConfig {
	c.DSN = hideDSN(c.Driver, c.DSN)
	return c
}

func (c TransportConfig) redacted() TransportConfig {
	nodes := c.URLs
	c.URL, c.DSN, c.URLs = hideURL(c.URL), hideDSN(c.Driver, c.DSN), nil
	for _, node := range nodes {
		c.URLs = append(c.URLs, hideURL(node))
	}
	if isPEM(c.TLS.Key) { // the key itself, in place of its path
		c.TLS.Key = hiddenSecret
	}
	return c
}

func (c RedisConfig) redacted() RedisConfig {
	c.URL = hideURL(c.URL)
	return c
}

func (c AlertsConfig) redacted() AlertsConfig {
	c.Webhook = hideWebhook(c.Webhook)
	return c
}
