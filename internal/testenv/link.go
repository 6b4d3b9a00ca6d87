package testenv

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/servers"
)

// A Link is a [servers.Link], with its Addr, Cut, Stall and HalfOpen, that closes
// when the test ends.
type Link struct {
	*servers.Link
	t testing.TB
}

// NewLink starts a healthy link to the upstream host and port.
func NewLink(t testing.TB, upstream string) *Link {
	t.Helper()
	link, err := servers.NewLink(upstream)
	require.NoError(t, err)
	t.Cleanup(link.Close)
	return &Link{link, t}
}

// Heal ends every fault.
func (l *Link) Heal() {
	l.t.Helper()
	assert.NoError(l.t, l.Link.Heal())
}

// LinkAMQP returns a URL that reaches [AMQPURL] through a new link.
func LinkAMQP(t testing.TB) (string, *Link) {
	t.Helper()
	return linkURL(t, AMQPURL(t))
}

// LinkRedis returns a URL that reaches [RedisURL] through a new link.
func LinkRedis(t testing.TB) (string, *Link) {
	t.Helper()
	return linkURL(t, RedisURL(t))
}

// Link returns the same database as reached through a new link. SQLite has none.
func (d Database) Link(t testing.TB) (Database, *Link) {
	t.Helper()
	var link *Link
	switch d.Driver {
	case "mysql":
		cfg := parseMySQL(t, d.DSN)
		link = NewLink(t, cfg.Addr)
		cfg.Addr = link.Addr()
		d.DSN = cfg.FormatDSN()
	case "postgres":
		d.DSN, link = linkURL(t, d.DSN)
	default:
		t.Fatalf("%s is not reached over a network, so it has no link", d.Driver)
	}
	return d, link
}

func linkURL(t testing.TB, raw string) (string, *Link) {
	t.Helper()
	u := parseURL(t, raw)
	link := NewLink(t, hostPort(u))
	u.Host = link.Addr()
	return u.String(), link
}
