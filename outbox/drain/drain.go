// Package drain moves the table of a stock Watermill forwarder into Millrace's outbox in the same
// database. Use it once, when a service changes from that forwarder to the outbox.
//
// It reads the whole table, and ignores how far the forwarder got. On MySQL the stock subscriber
// skips rows that commit late, so a row below its offset may never have been sent. Messages keep
// their ids, so the consumers' inboxes drop those that were sent before.
package drain

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"time"

	wsql "github.com/ThreeDotsLabs/watermill-sql/v3/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/timing"
	"github.com/millrace-go/millrace/outbox"
)

// Config describes the stock forwarder's table.
type Config struct {
	// Schema is the adapter that the forwarder's subscriber used, such as watermill-sql's
	// DefaultMySQLSchema. Its table must have the stock column "offset". Required.
	Schema interface {
		wsql.SchemaAdapter
		MessagesTable(topic string) string
	}
	// Offsets is the offsets adapter that the forwarder's subscriber used. Required.
	Offsets wsql.OffsetsAdapter
	// Topic is the forwarder's own topic. The default is Watermill's, "forwarder_topic".
	Topic string
	// Done reports whether a message took effect before its consumers had an inbox. Sending such a
	// message again would repeat the effect, so its row stays in the table. Done may be asked about
	// a message more than once. It may change the message, for example to give it a key. Required.
	Done func(ctx context.Context, topic string, msg *message.Message) (bool, error)
}

// Result says what happened to the rows. If [Run] returns no error, it covers every row of the table.
type Result struct {
	// Moved counts the rows that are now in the outbox.
	Moved int
	// Done counts the rows that stay in the table because of [Config.Done].
	Done int
	// Bad holds, by offset, why the outbox cannot take a row. These rows stay in the table too.
	Bad map[int64]error
}

// stockTopic is watermill-sql's rule for topics, which its adapters put into SQL unescaped.
var stockTopic = regexp.MustCompile(`^[A-Za-z0-9$:._-]+$`)

// Run moves the table's rows into box, in the order in which the stock subscriber reads them.
// A row is deleted in the transaction that writes it to the outbox, so Run can be interrupted and
// repeated. Stop the forwarder and its publishers first.
//
// Run returns nil only when it has read every committed row. On PostgreSQL the stock query hides
// rows that are newer than the server's oldest open transaction. Run then logs a warning to the
// default logger, and waits until that transaction or ctx ends.
func Run(ctx context.Context, db *sql.DB, box *outbox.Outbox, cfg Config) (Result, error) {
	cfg.Topic = cmp.Or(cfg.Topic, "forwarder_topic")
	switch {
	case db == nil || box == nil:
		return Result{}, errors.New("drain: the database and the outbox are required")
	case cfg.Schema == nil || cfg.Offsets == nil:
		return Result{}, errors.New("drain: Schema and Offsets are required: pass the adapters of the forwarder's subscriber")
	case cfg.Done == nil:
		return Result{}, errors.New("drain: Done is required: say which messages must not be sent again")
	case !stockTopic.MatchString(cfg.Topic):
		return Result{}, fmt.Errorf("drain: Topic %q: %w", cfg.Topic, wsql.ErrInvalidTopicName)
	}
	m := &mover{db: db, box: box, cfg: cfg, table: cfg.Schema.MessagesTable(cfg.Topic)}
	if err := m.run(ctx); err != nil {
		return m.result, fmt.Errorf("drain %s: %w", m.table, err)
	}
	return m.result, nil
}

// run repeats passes until a count of the table shows that the last one missed no row.
func (m *mover) run(ctx context.Context) error {
	const why = "a publisher is still running, or an older transaction is still open"
	for wait := 50 * time.Millisecond; ; wait = min(2*wait, 10*time.Second) {
		if err := m.pass(ctx); err != nil {
			return err
		}
		var left int
		if err := m.db.QueryRowContext(ctx, "SELECT COUNT(*) FROM "+m.table).Scan(&left); err != nil {
			return fmt.Errorf("count the rows that are left: %w", err)
		}
		unread := left - m.result.Done - len(m.result.Bad)
		if unread <= 0 {
			return nil
		}
		slog.WarnContext(ctx, "the drain has not read every row yet: "+why, "table", m.table, "unread", unread)
		if err := timing.Sleep(ctx, wait); err != nil {
			return fmt.Errorf("%d rows are not read yet, because %s: %w", unread, why, err)
		}
	}
}
