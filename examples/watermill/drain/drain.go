// Package drain moves the table of a stock Watermill forwarder, on MySQL or PostgreSQL, into
// Millrace's outbox in the same database. See docs/watermill.md.
//
// It never reads the forwarder's offset: on MySQL the stock subscriber passes over rows that
// commit late, so a row below the offset may never have been sent.
package drain

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/outbox"
)

// Drain describes one move.
type Drain struct {
	DB     *sql.DB
	Outbox *outbox.Outbox
	// Table goes into SQL as it is. The stock default is watermill_forwarder_topic.
	Table string
	// Done reports whether a message took effect before its consumers had an inbox, so that sending
	// it again would double the effect. Such a row stays where it is. Required.
	Done func(ctx context.Context, topic string, msg *message.Message) (bool, error)
}

// Result accounts for every row that [Drain.Run] saw.
type Result struct {
	Moved, Done int
	// Bad says, by offset, why the outbox cannot take a row. It stays where it is.
	Bad map[int64]error
}

// envelope is what the stock forwarder stores as a row's payload.
type envelope struct {
	Topic    string           `json:"destination_topic"`
	ID       string           `json:"uuid"`
	Payload  []byte           `json:"payload"`
	Metadata message.Metadata `json:"metadata"`
}

type row struct {
	offset  int64
	payload []byte
}

// Run goes through the table once. A row leaves it in the transaction that writes it to the outbox,
// so Run can be interrupted and repeated.
func (d Drain) Run(ctx context.Context) (Result, error) {
	result := Result{Bad: map[int64]error{}}
	if d.Done == nil {
		return result, errors.New("drain: Done is required: say which messages must not be sent again")
	}
	for after := int64(0); ; {
		rows, err := d.read(ctx, after)
		if err != nil || len(rows) == 0 {
			return result, err
		}
		if err := d.move(ctx, rows, &result); err != nil {
			return result, err
		}
		after = rows[len(rows)-1].offset
	}
}

func (d Drain) read(ctx context.Context, after int64) (batch []row, err error) {
	// With the table's name before it, "offset" needs neither dialect's quotes.
	rows, err := d.DB.QueryContext(ctx, fmt.Sprintf("SELECT %[1]s.offset, payload FROM %[1]s WHERE %[1]s.offset > %d ORDER BY 1 LIMIT 200", d.Table, after))
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var r row
		if err := rows.Scan(&r.offset, &r.payload); err != nil {
			return nil, err
		}
		batch = append(batch, r)
	}
	return batch, rows.Err()
}

func (d Drain) move(ctx context.Context, rows []row, result *Result) error {
	tx, err := d.DB.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return err
	}
	defer tx.Rollback()
	var moved []string
	for _, r := range rows {
		switch done, err := d.add(ctx, tx, r.payload); {
		case errors.Is(err, outbox.ErrInvalid):
			result.Bad[r.offset] = err
		case err != nil:
			return fmt.Errorf("offset %d: %w", r.offset, err)
		case done:
			result.Done++
		default:
			moved = append(moved, strconv.FormatInt(r.offset, 10))
		}
	}
	if len(moved) == 0 {
		return nil
	}
	// By name and not by range, because a row between these may have committed since the read.
	if _, err := tx.ExecContext(ctx, fmt.Sprintf("DELETE FROM %[1]s WHERE %[1]s.offset IN (%s)", d.Table, strings.Join(moved, ","))); err != nil {
		return err
	}
	if err := tx.Commit(); err != nil {
		return err
	}
	result.Moved += len(moved)
	return nil
}

func (d Drain) add(ctx context.Context, tx *sql.Tx, payload []byte) (done bool, err error) {
	var e envelope
	if err := json.Unmarshal(payload, &e); err != nil {
		return false, fmt.Errorf("%w: not a forwarder's envelope: %w", outbox.ErrInvalid, err)
	}
	msg := message.NewMessage(e.ID, e.Payload) // the same id, so that an inbox knows a repeat
	msg.Metadata = e.Metadata
	if done, err := d.Done(ctx, e.Topic, msg); done || err != nil {
		return done, err
	}
	return false, d.Outbox.Add(ctx, tx, e.Topic, msg)
}
