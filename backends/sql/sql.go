// Package sql is the transport that needs only a database: the service's own, or one that several share.
//
// A send copies the message, in one transaction, into the queue of every subscription to its topic,
// and is unroutable if there is none. Consumers of a subscription compete for leased batches, so
// they run concurrently and never skip a row that committed late. Delivery is at least once: what a
// dead consumer held comes again when its lease ends.
package sql

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/store"
)

// Config tunes a [Backend]. The zero value works.
type Config struct {
	// Group is the consumer group of [Backend.Subscribe]. Subscribers of one group compete,
	// and each group gets every message. Default "default".
	Group string
	// Prefetch bounds a consumer's unacknowledged messages, unless its subscription does. Default 32.
	Prefetch int
	// Lease is how long a silent consumer keeps its messages. Default 15s.
	Lease time.Duration
	// MaxPayload is the largest payload, in bytes. Default 4 MiB.
	MaxPayload int
}

// Backend is a [backends.Backend] and a [backends.Manager].
type Backend struct {
	*backends.Core
	db  *instance.Instance
	cfg Config

	reading sync.Map // has the windows of its consumers as keys
	tending sync.Once
}

var _ backends.Manager = (*Backend)(nil)

// New returns the transport in a store. Closing it leaves the database open.
func New(ctx context.Context, st *store.Store, cfg Config) (*Backend, error) {
	cfg.Group, cfg.Prefetch = cmp.Or(cfg.Group, "default"), cmp.Or(cfg.Prefetch, 32)
	cfg.MaxPayload = cmp.Or(cfg.MaxPayload, envelope.DefaultMaxPayload)
	if cfg.Prefetch < 0 || cfg.Lease < 0 || cfg.MaxPayload < 0 {
		return nil, errors.New("the SQL backend's Prefetch, Lease and MaxPayload must not be negative")
	}
	b := &Backend{db: instance.Of(st), cfg: cfg}
	if err := errors.Join(envelope.CheckName("group", cfg.Group), b.db.Pool().CheckPayload(ctx, cfg.MaxPayload)); err != nil {
		return nil, err
	}
	b.Core = backends.NewCore(b, backends.Driver{
		Name: "sql", Group: cfg.Group, Logger: b.db.Log(), Prefetch: cfg.Prefetch, Atomic: true,
		Declare: b.declare, Send: b.send, Consumer: b.consumer, Ping: b.ping,
	})
	return b, nil
}

func (b *Backend) send(ctx context.Context, parcels []*backends.Parcel) {
	batch, answers := make([]backends.Outgoing, len(parcels)), make([]error, len(parcels))
	for i, p := range parcels {
		batch[i] = p.Outgoing
	}
	err := b.db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error { return b.fanOut(ctx, tx, batch, answers) })
	for i, p := range parcels {
		p.Answer(cmp.Or(err, answers[i]))
	}
}

func (b *Backend) fanOut(ctx context.Context, tx *sqldb.Tx, batch []backends.Outgoing, answers []error) (err error) {
	copies := queue.NewFanout(tx, b.cfg.MaxPayload)
	for i, out := range batch {
		if answers[i], err = copies.Add(ctx, out.Topic, out.Message, 0); err != nil {
			return err
		}
	}
	if batch[0].Topic == backends.HealingTopic {
		if err := tables.Queue.DropOld(ctx, tx, backends.HealingTopic, time.Minute); err != nil {
			return err
		}
	}
	return copies.Write(ctx)
}

func (b *Backend) ping(ctx context.Context) error {
	_, err := b.db.Now(ctx)
	return err
}
