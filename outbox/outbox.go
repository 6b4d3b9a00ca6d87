// Package outbox publishes messages in the caller's database transaction, so that they are sent if
// and only if it commits.
//
// [Outbox.Add] writes a message, now or for later, and [Outbox.Forward] sends what has been written.
// For work that cannot share a transaction with the outbox, see [Outbox.Prepare].
package outbox

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/mask"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/store"
)

// ErrInvalid means that a message exceeds a size limit, has an invalid topic, delay or deadline, cannot be encoded, or lacks a required id.
// Nothing was written,
// and the transaction is still usable.
var ErrInvalid = envelope.ErrInvalid

// Tx is a transaction of any database layer, such as *sql.Tx or *sqlx.Tx. For pgx, see package pgxrouter. Millrace never ends it:
// Rollback is here so that a *sql.DB, which would commit each statement alone, does not compile.
type Tx interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	Rollback() error
}

// Config describes an [Outbox].
type Config struct {
	// Service owns the outbox. Required.
	Service string
	// MaxPayload is the largest payload, in bytes. Default 4 MiB.
	MaxPayload int
	// FirstCheck is how long a prepared message waits for its answer before it is checked. Default 6s.
	FirstCheck time.Duration
}

// Outbox is one service's outbox. It is a Watermill publisher too.
type Outbox struct {
	db    *instance.Instance
	cfg   Config
	queue string

	poisonLog *mask.Line
	calls     sync.Pool // of *addCall
}

// New returns a service's outbox. Only a router's store has encryption keys, so on another store it refuses the messages of sealed topics.
func New(ctx context.Context, st *store.Store, cfg Config) (*Outbox, error) {
	if cfg.MaxPayload < 0 || cfg.FirstCheck < 0 {
		return nil, errors.New("the outbox's MaxPayload and FirstCheck must not be negative")
	}
	cfg.MaxPayload, cfg.FirstCheck = cmp.Or(cfg.MaxPayload, envelope.DefaultMaxPayload), cmp.Or(cfg.FirstCheck, queue.DefaultFirstCheck)
	if err := envelope.CheckName("service", cfg.Service); err != nil {
		return nil, err
	}
	o := &Outbox{db: instance.Of(st), cfg: cfg, queue: tables.OutboxQueue(cfg.Service)}
	o.poisonLog = mask.NewLine(o.db.Log(), slog.LevelError, "unsent message is poison")
	if err := o.db.Pool().CheckPayload(ctx, cfg.MaxPayload); err != nil {
		return nil, err
	}
	if err := o.db.Sealer.Refresh(ctx); err != nil {
		return nil, err
	}
	return o, nil
}

// Add writes messages in tx. It only inserts, so it waits for no other transaction and no broker.
// A message without an id is given one.
func (o *Outbox) Add(ctx context.Context, tx Tx, topic string, messages ...*message.Message) error {
	if isNil(tx) {
		return errors.New("publish: the transaction is nil")
	}
	if err := o.db.CheckTx(ctx, tx); err != nil {
		return fmt.Errorf("publish to %s: %w", topic, err)
	}
	return o.add(ctx, tx, topic, messages)
}

func isNil(tx Tx) bool {
	std, ok := tx.(*sql.Tx)
	return tx == nil || ok && std == nil
}

func (o *Outbox) add(ctx context.Context, tx Tx, topic string, messages []*message.Message) error {
	if err := o.write(ctx, tx, topic, messages); err != nil {
		return err
	}
	o.db.Nudge(o.queue)
	return nil
}

func checkTopic(topic string) error {
	if err := envelope.CheckName("topic", topic); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return nil
}

// rows seals and checks every message before any is written.
func (o *Outbox) rows(ctx context.Context, topic string, messages []*message.Message) ([]tables.Row, error) {
	if err := checkTopic(topic); err != nil {
		return nil, err
	}
	rows := make([]tables.Row, len(messages))
	for i, msg := range messages {
		stamped := envelope.Stamp(ctx, msg)
		if err := o.db.Sealer.Outgoing(ctx, topic, stamped); err != nil {
			return nil, fmt.Errorf("publish to %s: %w", topic, err)
		}
		rows[i] = tables.NewRow(o.queue, topic, stamped)
		if err := cmp.Or(rows[i].Schedule(), envelope.FixDeadline(rows[i].Message.Metadata, o.db.Time), envelope.Check(rows[i].Message, o.cfg.MaxPayload)); err != nil {
			return nil, fmt.Errorf("publish to %s: %w", topic, err)
		}
	}
	return rows, nil
}

// Publish implements [message.Publisher]. It writes in the transaction that the first message's
// context carries (see [store.WithTx]), as a handler's does. Without one, or inside a handler on another database,
// it commits by itself. If the application passed a transaction on another database, it returns an error.
func (o *Outbox) Publish(topic string, messages ...*message.Message) error {
	if len(messages) == 0 {
		return nil
	}
	ctx := messages[0].Context()
	switch tx, err := o.db.TxIn(ctx); {
	case err != nil:
		return fmt.Errorf("publish to %s: %w", topic, err)
	case tx != nil:
		return o.add(ctx, tx, topic, messages)
	}
	rows, err := o.rows(ctx, topic, messages)
	if err != nil {
		return err
	}
	return o.db.DB.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error { return tables.Queue.Insert(ctx, tx, rows...) })
}

// Close implements [message.Publisher]. It does nothing, so any number of handlers can share an outbox.
func (o *Outbox) Close() error { return nil }
