// Package base is what the parts of admin share: a service's database, the audit log, masking, errors and paging.
package base

import (
	"cmp"
	"context"
	"maps"
	"os"
	"os/user"
	"slices"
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
	// AlertLag is how long a due message or tick may wait before status calls that a concern. Default 30s.
	AlertLag time.Duration
	// Topics and Handlers are the names that the service's config has settings for. Status names those that nothing uses.
	Topics, Handlers []string
}

// Scope is one service, as one operator works on it.
type Scope struct {
	Config      Config
	DB          *instance.Instance
	Outbox      *outbox.Outbox
	PoisonStore *poison.Store
	Actor       string
	// changed, if set, is told of each change: see [Scope.Changed].
	changed *atomic.Bool
}

// New returns the scope of a service. It records changes under the process's user and host: see [Admin.As].
func New(ctx context.Context, st *store.Store, cfg Config) (*Scope, error) {
	cfg.MaxPayload = cmp.Or(cfg.MaxPayload, envelope.DefaultMaxPayload)
	cfg.KeepInbox = cmp.Or(cfg.KeepInbox, tables.DefaultKeepInbox)
	cfg.AlertLag = cmp.Or(cfg.AlertLag, tables.DefaultAlertLag)
	out, err := outbox.New(ctx, st, outbox.Config{Service: cfg.Service, MaxPayload: cfg.MaxPayload})
	if err != nil {
		return nil, err
	}
	dead, err := poison.New(st, cfg.Service)
	if err != nil {
		return nil, err
	}
	return &Scope{Config: cfg, DB: instance.Of(st), Outbox: out, PoisonStore: dead, Actor: processOwner()}, nil
}

// As returns a Scope whose changes are recorded under another name. A blank name changes nothing.
func (a *Scope) As(actor string) *Scope {
	other := *a
	other.Actor = cmp.Or(strings.TrimSpace(actor), a.Actor)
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

// TransportStock stands in for the transport of a handler on a stock router, which only the application knows.
const TransportStock = "stock"

// Handlers returns the service's subscriptions, and one made up for each handler on a stock router. It also returns the gates.
func (a *Scope) Handlers(ctx context.Context) ([]tables.Subscription, map[string]tables.Gate, error) {
	subs, err := tables.Subscriptions.OfHandlers(ctx, a.DB.Pool(), a.Config.Service, "")
	if err != nil {
		return nil, nil, err
	}
	gates, err := tables.Gates.All(ctx, a.DB.Pool())
	for _, name := range slices.Sorted(maps.Keys(gates)) {
		_, service, handler := tables.SplitQueue(name)
		subscribed := slices.ContainsFunc(subs, func(sub tables.Subscription) bool { return sub.Queue == name })
		if topic := gates[name].StockTopic; topic != "" && service == a.Config.Service && !subscribed {
			subs = append(subs, tables.Subscription{Queue: name, Service: service, Handler: handler, Topic: topic, Transport: TransportStock})
		}
	}
	return subs, gates, err
}

// Subscription finds one of the service's handlers.
func (a *Scope) Subscription(ctx context.Context, handler string) (tables.Subscription, error) {
	subs, _, err := a.Handlers(ctx)
	if err != nil {
		return tables.Subscription{}, err
	}
	names := make([]string, len(subs))
	for i, sub := range subs {
		if names[i] = sub.Handler; sub.Handler == handler || sub.Renamed != "" && sub.Renamed == handler {
			return sub, nil
		}
	}
	return tables.Subscription{}, a.NoSuch("handler", handler, names)
}
