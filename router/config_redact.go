package router

import (
	"strings"

	"github.com/millrace-go/millrace/internal/dsn"
)

func isPEM(text string) bool { return strings.Contains(text, "-----BEGIN") }

// redacted resolves c if it is valid, and hides its secrets.
func (c Config) redacted() Config {
	if resolved, err := c.resolve(); err == nil {
		// The defaults of what is off would read as a slip.
		if c = resolved; c.Reconcile.Every == 0 {
			c.Reconcile = ReconcileConfig{}
		}
		if c.Alerts.Webhook == "" {
			c.Alerts.Format = ""
		}
	}
	c.Database, c.Transport, c.Redis, c.Alerts = c.Database.redacted(), c.Transport.redacted(), c.Redis.redacted(), c.Alerts.redacted()
	c.Encryption = c.Encryption.redacted()
	return c
}

func (c DatabaseConfig) redacted() DatabaseConfig {
	c.DSN = dsn.Hide(c.Driver, c.DSN)
	return c
}

func (c TransportConfig) redacted() TransportConfig {
	nodes := c.URLs
	c.URL, c.DSN, c.URLs = dsn.HideURL(c.URL), dsn.Hide(c.Driver, c.DSN), nil
	for _, node := range nodes {
		c.URLs = append(c.URLs, dsn.HideURL(node))
	}
	if isPEM(c.TLS.Key) { // the key itself, in place of its path
		c.TLS.Key = dsn.Hidden
	}
	return c
}

func (c RedisConfig) redacted() RedisConfig {
	c.URL = dsn.HideURL(c.URL)
	return c
}

func (c AlertsConfig) redacted() AlertsConfig {
	c.Webhook = dsn.HideWebhook(c.Webhook)
	return c
}
