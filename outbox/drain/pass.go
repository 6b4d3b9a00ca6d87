package drain

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"strings"

	wsql "github.com/ThreeDotsLabs/watermill-sql/v3/pkg/sql"

	"github.com/millrace-go/millrace/outbox"
)

// mover is the state of one [Run].
type mover struct {
	db     *sql.DB
	box    *outbox.Outbox
	cfg    Config
	table  string
	result Result
}

// pass reads the table once, as a new consumer group. A new group starts at the first row,
// so it finds the rows that committed behind an earlier group's offset.
func (m *mover) pass(ctx context.Context) error {
	m.result.Done, m.result.Bad = 0, map[int64]error{} // this pass meets those rows again
	group := "drain-" + rand.Text()
	for _, q := range m.cfg.Offsets.BeforeSubscribingQueries(m.cfg.Topic, group) {
		if _, err := m.db.ExecContext(ctx, q.Query, q.Args...); err != nil {
			return fmt.Errorf("add a consumer group: %w", err)
		}
	}
	for {
		rows, err := m.read(ctx, group)
		if err != nil {
			return fmt.Errorf("read: %w", err)
		}
		if len(rows) == 0 {
			return nil
		}
		send, err := m.sort(ctx, rows)
		if err != nil {
			return err
		}
		if err := m.move(ctx, send, m.cfg.Offsets.AckMessageQuery(m.cfg.Topic, rows[len(rows)-1], group)); err != nil {
			return err
		}
	}
}

func (m *mover) read(ctx context.Context, group string) (read []wsql.Row, err error) {
	q := m.cfg.Schema.SelectQuery(m.cfg.Topic, group, m.cfg.Offsets)
	rows, err := m.db.QueryContext(ctx, q.Query, q.Args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		row, err := m.cfg.Schema.UnmarshalMessage(rows)
		if err != nil {
			return nil, err
		}
		read = append(read, row)
	}
	return read, rows.Err()
}

// sort returns the rows to send, and notes the others in the result.
// It runs with no transaction open, so that Done can use the pool even if it has one connection.
func (m *mover) sort(ctx context.Context, rows []wsql.Row) (send []forwarded, err error) {
	for _, row := range rows {
		f, err := unwrap(row)
		if err != nil {
			m.result.Bad[row.Offset] = err
			continue
		}
		switch done, err := m.cfg.Done(ctx, f.topic, f.msg); {
		case err != nil:
			return nil, fmt.Errorf("ask Done about offset %d: %w", row.Offset, err)
		case done:
			m.result.Done++
		case f.msg.UUID == "":
			m.result.Bad[row.Offset] = fmt.Errorf("%w: it has no id, so no inbox would recognise it: have Done set one", outbox.ErrInvalid)
		default:
			send = append(send, f)
		}
	}
	return send, nil
}

// move writes a batch to the outbox, deletes its rows and stores the group's offset, in one transaction.
func (m *mover) move(ctx context.Context, send []forwarded, ack wsql.Query) error {
	tx, err := m.db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return err
	}
	defer tx.Rollback()
	var moved []string
	for _, f := range send {
		switch err := m.box.Add(ctx, tx, f.topic, f.msg); {
		case errors.Is(err, outbox.ErrInvalid):
			m.result.Bad[f.offset] = err
		case err != nil:
			return fmt.Errorf("offset %d: %w", f.offset, err)
		default:
			moved = append(moved, strconv.FormatInt(f.offset, 10))
		}
	}
	if err := m.delete(ctx, tx, moved); err != nil {
		return fmt.Errorf("delete the moved rows: %w", err)
	}
	if _, err := tx.ExecContext(ctx, ack.Query, ack.Args...); err != nil {
		return fmt.Errorf("store the offset: %w", err)
	}
	if err := tx.Commit(); err != nil {
		return err
	}
	m.result.Moved += len(moved)
	return nil
}

// delete lists each offset. A range could include a row that has committed since the read.
func (m *mover) delete(ctx context.Context, tx *sql.Tx, offsets []string) error {
	if len(offsets) == 0 {
		return nil
	}
	// "offset" is a reserved word. After the table's name it needs no quotes in any dialect.
	result, err := tx.ExecContext(ctx, fmt.Sprintf("DELETE FROM %[1]s WHERE %[1]s.offset IN (%s)", m.table, strings.Join(offsets, ",")))
	if err != nil {
		return err
	}
	if n, err := result.RowsAffected(); err != nil || n == int64(len(offsets)) {
		return err
	}
	return errors.New("some are already gone: run only one drain at a time")
}
