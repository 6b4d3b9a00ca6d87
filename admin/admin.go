// Package admin is what an operator sees and does: what is stuck ([Admin.Status]), where one message
// is ([Admin.Trace]), and the ways to set things right, from [Admin.Replay] to [Admin.Resend].
//
// It works on the database alone, so it answers while every service is down, and it adds no write to
// the path of a message. Each change is recorded for [Admin.Audit]. The millrace command and the
// console are built on it, and a router has one ready.
package admin

import (
	"cmp"
	"context"
	"os"
	"os/user"
	"strings"
	"sync/atomic"
	"time"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/store"
)

// Config describes an [Admin].
type Config struct {
	// Service is the one whose outbox, handlers and poison are managed. Required.
	Service string
	// Backend is the service's transport. If it is a [backends.Manager], status shows the broker's
	// backlog, and subscriptions on the broker can be changed. Default: none.
	Backend backends.Backend
	// Transport is Backend's kind: "sql", "bus", "custom", or a broker's such as "amqp". A handler that last ran on
	// another kind is not looked for on Backend. Default: every handler is.
	Transport string
	// MaxPayload is the service's largest payload, in bytes. Default 4 MiB.
	MaxPayload int
	// KeepInbox is the service's [store.Retention.Inbox]. A [Fleet] does not resend an older message to it from another database. Default 30 days.
	KeepInbox time.Duration
	// Topics and Handlers are the names that the service's config has settings for. Status names those that nothing uses.
	Topics, Handlers []string
}

// Admin manages one service. It is safe for concurrent use, and holds nothing that needs closing.
type Admin struct {
	cfg    Config
	db     *instance.Instance
	outbox *outbox.Outbox
	poison *poison.Store
	actor  string
	// changed, if set, is told of each change: see [Admin.Changed].
	changed *atomic.Bool
}

// New returns the admin of a service. It records changes under the process's user and host: see [Admin.As].
func New(ctx context.Context, st *store.Store, cfg Config) (*Admin, error) {
	cfg.MaxPayload = cmp.Or(cfg.MaxPayload, envelope.DefaultMaxPayload)
	cfg.KeepInbox = cmp.Or(cfg.KeepInbox, tables.DefaultKeepInbox)
	out, err := outbox.New(ctx, st, outbox.Config{Service: cfg.Service, MaxPayload: cfg.MaxPayload})
	if err != nil {
		return nil, err
	}
	dead, err := poison.New(st, cfg.Service)
	if err != nil {
		return nil, err
	}
	return &Admin{cfg: cfg, db: instance.Of(st), outbox: out, poison: dead, actor: processOwner()}, nil
}

// Service returns the name of the service.
func (a *Admin) Service() string { return a.cfg.Service }

// Now reads the database's clock. Every time that an Admin takes or returns is on that clock,
// so count "an hour ago" from here and not from [time.Now].
func (a *Admin) Now(ctx context.Context) (time.Time, error) { return a.db.Now(ctx) }

// As returns an Admin whose changes are recorded under another name. A blank name changes nothing.
func (a *Admin) As(actor string) *Admin {
	other := *a
	other.actor = cmp.Or(strings.TrimSpace(actor), a.actor)
	return &other
}

func processOwner() string {
	name := "unknown" // a container may have no entry for its user
	if u, err := user.Current(); err == nil {
		name = u.Username
	}
	host, _ := os.Hostname()
	return name + "@" + host
}
