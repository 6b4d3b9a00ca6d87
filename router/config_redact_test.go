package router

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// configLeaks holds a password in well-formed and in broken places. Each piece of it has configSecret in it.
var configLeaks = []string{
	"hunter2",
	"shop:hunter2",
	"shop:hunter2@tcp(db:3306)/shop",
	"shop:hunter2@hunter2/hunter2?hunter2@tcp(db)/shop",
	"amqp://shop:hunter2@mq/",
	"amqp://shop:hunter2",
	"amqp://shop:hunter2/vhost",
	"amqp://hunter2@mq/",
	"amqp://shop:12/hunter2@mq/",
	"amqp://shop:hunter2#hunter2@mq/",
	"redis://:hunter2%zz@cache",
	"redis://cache?password=hunter2",
	"postgres://db/shop?password=hunter2@hunter2",
	"https://shop:hunter2@hooks/?token=hunter2",
	"host=db password=hunter2@hunter2",
	"host=db password = 'hunter2 hunter2'",
}

func configPrintings(c Config) string {
	var out strings.Builder
	for _, value := range []any{c, &c, []Config{c}, struct{ Config Config }{c}, &Router{cfg: c}, c.Database, c.Transport, c.Redis, c.Alerts} {
		fmt.Fprintf(&out, "%v %+[1]v %#[1]v %[1]s %[1]q\n", value)
		slog.New(slog.NewTextHandler(&out, nil)).Info("", "config", value)
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "config", value)
	}
	return out.String()
}

func TestConfigPrintsNoSecret(t *testing.T) {
	for _, leak := range configLeaks {
		printed := configPrintings(Config{
			Service:  "visible",
			Database: DatabaseConfig{Driver: "mysql", DSN: leak},
			Transport: TransportConfig{
				URL: leak, URLs: []string{leak}, DSN: leak, TLS: TLSConfig{Key: "-----BEGIN PRIVATE KEY-----\nhunter2"},
			},
			Redis:  RedisConfig{URL: leak},
			Alerts: AlertsConfig{Webhook: leak},
		})
		assert.NotContains(t, printed, configSecret, leak)
		assert.Contains(t, printed, `"service":"visible"`)
	}
	assert.NotContains(t, configPrintings(configResolved(t, configRead(t, "testdata/full.yaml"))), configSecret)
}

func TestConfigPrintsWhereItConnects(t *testing.T) {
	for _, c := range []struct{ driver, dsn, want string }{
		{"mysql", "shop:hunter2@tcp(db:3306)/shop?tls=true", "shop:xxxxx@tcp(db:3306)/shop?xxxxx"},
		{"postgres", "postgres://shop:hunter2@[::1]:5432/shop", "postgres://shop:xxxxx@[::1]:5432/shop"},
		{"postgres", "postgres://db:5432", "postgres://db:5432"},
		{"postgres", "host=db password=hunter2", "xxxxx"},
		{"sqlite", "data/my shop.db", "data/my shop.db"},
		{"sqlite", "file:shop.db?_auth_pass=hunter2", "file:shop.db?xxxxx"},
		{"sqlite", "shop:hunter2@tcp(db)/shop", "shop:xxxxx@tcp(db)/shop"},
		{"mysql", "", ""},
	} {
		assert.Equal(t, c.want, DatabaseConfig{Driver: c.driver, DSN: c.dsn}.redacted().DSN)
	}
}

func TestConfigStringIsAFileThatLoads(t *testing.T) {
	c := configResolved(t, configRead(t, "testdata/full.yaml"))
	assert.Equal(t, c.redacted(), configResolved(t, c.String()))
}

// A secret may be pasted under any key, or break the file's syntax.
func TestConfigErrorsQuoteNoSecret(t *testing.T) {
	for _, place := range []string{
		"lease: %s", "retry: %s", "retry: {later: [%s]}", "retry:\n  attempts: %s", "retry:\n  factor: %s", "limits:\n  payload: %s",
		"reconcile:\n  resend: %s", "alerts:\n  format: %s", "alerts:\n  webhook: %s", "redis:\n  url: %s", "redis: {url: %s}",
		"transport:\n  kind: amqp\n  url: %s", "transport:\n  driver: %s", "%s",
	} {
		for _, leak := range append([]string{"*hunter2", "!hunter2", "&hunter2", "a,hunter2", `"hunter2`, `"\hunter2"`, "${hunter2!}"}, configLeaks...) {
			text := configBase + "drain: never\n" + fmt.Sprintf(place, leak)
			_, err := configParse(text)
			require.Error(t, err)
			assert.NotContains(t, err.Error(), configSecret, text)
		}
	}
}
