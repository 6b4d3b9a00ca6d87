package router

import (
	"net/url"
	"regexp"
	"strings"
)

// Redaction shows what it recognises as harmless and hides the rest, so a malformed value leaks nothing.
const hiddenSecret = "xxxxx"

var (
	dsnPair   = regexp.MustCompile(`(?s)([\w.]+)\s*=\s*('(?:\\.|[^'\\])*'|'.*|(?:\\.|\S)*)`)
	dsnPairs  = regexp.MustCompile(`^\s*[\w.]+\s*=`)
	dsnQuery  = regexp.MustCompile(`\?\w+=.*`)
	dsnScheme = regexp.MustCompile(`^([a-z]+://|file:)`)
	// A colon may only start a port: anything else after one could be a password that lost its @.
	dsnPlace    = regexp.MustCompile(`^(?::memory:|(?:[\pL\d_./,()~\\-]|:\d{1,5}(?:[/,)]|$)|\[[\da-fA-F:]+\])*)$`)
	harmlessDSN = regexp.MustCompile(`^(?:host|port|user|dbname|sslmode|search_path|tls|parseTime|charset|heartbeat|db|_txlock)=[\w./,-]*$`)
)

// hideDSN hides the secrets in a server's URL, a MySQL DSN, key=value pairs or an SQLite path.
func hideDSN(dsn string) string {
	if dsnPairs.MatchString(dsn) {
		return hideParams(dsnPair.FindAllString(dsn, -1), " ")
	}
	shown := dsnScheme.FindString(dsn)
	rest, query, hasQuery := strings.Cut(dsn[len(shown):], "?")
	if strings.Contains(query, "@") {
		return shown + hiddenSecret // the ? may be inside the password
	}
	if at := strings.LastIndex(rest, "@"); at >= 0 {
		if user, _, ok := strings.Cut(rest[:at], ":"); ok {
			shown += user + ":"
		}
		shown, rest = shown+hiddenSecret+"@", rest[at+1:]
	}
	if !dsnPlace.MatchString(rest) {
		return shown + hiddenSecret
	}
	if hasQuery {
		rest += "?" + hideParams(strings.Split(query, "&"), "&")
	}
	return shown + rest
}

// hideParams keeps the harmless parameters and puts one mark for all the others, whose names may be pieces of a password.
func hideParams(params []string, separator string) string {
	var shown []string
	for _, param := range params {
		if harmlessDSN.MatchString(param) {
			shown = append(shown, param)
		}
	}
	if len(shown) < len(params) {
		shown = append(shown, "redacted="+hiddenSecret)
	}
	return strings.Join(shown, separator)
}

// hideWebhook keeps only the host: chat services put their token in the path or the query.
func hideWebhook(webhook string) string {
	parsed, err := url.Parse(webhook)
	switch {
	case webhook == "":
		return ""
	case err != nil || parsed.Host == "" || passwordSpills(webhook):
		return hiddenSecret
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
	c.DSN = hideDSN(c.DSN)
	return c
}

func (c TransportConfig) redacted() TransportConfig {
	nodes := c.URLs
	c.URL, c.DSN, c.URLs = hideDSN(c.URL), hideDSN(c.DSN), nil
	for _, node := range nodes {
		c.URLs = append(c.URLs, hideDSN(node))
	}
	if strings.Contains(c.TLS.Key, "PRIVATE KEY") { // the key itself, in place of its path
		c.TLS.Key = hiddenSecret
	}
	return c
}

func (c RedisConfig) redacted() RedisConfig {
	c.URL = hideDSN(c.URL)
	return c
}

func (c AlertsConfig) redacted() AlertsConfig {
	c.Webhook = hideWebhook(c.Webhook)
	return c
}
