package router

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/mask"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/timing"
)

const (
	// recordWait is how long a send waits for its record. It is short, because the caller may hold the connection that the record needs.
	recordWait = 100 * time.Millisecond
	// recordGrace is how long Close waits for the last records.
	recordGrace = 5 * time.Second
	// recordRoom bounds the bytes that wait for the database. Each message counts as recordOverhead more than its size.
	recordRoom, recordOverhead = 64 << 20, 1 << 10
)

var errNoRoom = errors.New("too many records wait for the database")

// A recorder is the backend of direct sends. It writes what the transport has taken into the history.
// The record follows the send, so the history never has a message that was not sent, and a send needs no database.
type recorder struct {
	backends.Backend
	r          *Router
	late, lost *mask.Line
	// denied is the database's answer if its user may not record. Sends then prefer the outbox.
	denied     error
	noteDenied sync.Once

	open    context.Context
	giveUp  context.CancelFunc
	writing sync.WaitGroup

	mu sync.Mutex
	// These three have an element for each message that waits, oldest first. A goroutine writes while there is any.
	rows  []tables.Row
	began []time.Time
	done  []chan struct{}
	bytes int
}

func (r *Router) newRecorder(ctx context.Context) *recorder {
	c := &recorder{
		Backend: r.observed(), r: r,
		late: mask.NewLine(r.log, slog.LevelWarn, "a direct send is not recorded yet; its record waits in memory for the database"),
		lost: mask.NewLine(r.log, slog.LevelError, "a direct send could not be recorded, so it cannot be traced or resent"),
	}
	c.open, c.giveUp = context.WithCancel(context.Background())
	if r.transport != tables.TransportLocal && r.db().Dialect() != sqldb.SQLite {
		if err := r.db().Tx(ctx, tables.History.CheckDirect); sqldb.IsRefusal(err) {
			c.denied = err
		}
	}
	return c
}

func (c *recorder) Send(ctx context.Context, batch []backends.Outgoing) []error {
	began := time.Now()
	rows, labelled := make([]tables.Row, len(batch)), slices.Clone(batch)
	for i, out := range batch {
		if rows[i] = tables.NewRow(tables.OutboxQueue(c.r.cfg.Service), out.Topic, out.Message.Copy()); c.r.numbers != nil && c.denied == nil {
			labelled[i].Message = out.Message.Copy()
			labelled[i].Message.SetContext(out.Message.Context())
			rows[i].Direct = c.r.numbers.LabelDirect(out.Topic, labelled[i].Message)
		}
	}
	answers := c.Backend.Send(ctx, labelled)
	for i, row := range rows {
		if envelope.CountsAsSent(row.Message, answers[i]) {
			row.Message.Payload = bytes.Clone(row.Message.Payload) // the caller may use its buffer again
			c.record(ctx, row, began)
		} else if row.Direct.Number != 0 {
			c.r.numbers.Abandon(row.Topic, row.Message)
		}
	}
	return answers
}

func (c *recorder) record(ctx context.Context, row tables.Row, began time.Time) {
	done, behind, err := c.add(row, began)
	if err != nil {
		c.lose(row, err)
		return
	}
	if !behind {
		select {
		case <-done:
			return
		case <-ctx.Done():
		case <-time.After(recordWait):
		}
	}
	c.late.Write(slog.String("topic", row.Topic), slog.String("id", row.Message.UUID))
}

// add also reports whether an earlier send has stopped waiting for its record. Then this one need not try.
func (c *recorder) add(row tables.Row, began time.Time) (done chan struct{}, behind bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.open.Err() != nil:
		return nil, false, c.open.Err()
	case c.bytes >= recordRoom:
		return nil, false, errNoRoom
	case len(c.rows) == 0:
		c.writing.Go(c.write)
	default:
		behind = began.Sub(c.began[0]) > recordWait
	}
	done = make(chan struct{})
	c.rows, c.began, c.done = append(c.rows, row), append(c.began, began), append(c.done, done)
	c.bytes += envelope.Size(row.Message) + recordOverhead
	return done, behind, nil
}

// write records until nothing waits. The sends that come during one transaction share the next.
func (c *recorder) write() {
	const atMost = 100
	for more := true; more; {
		c.mu.Lock()
		rows := tables.Batches(c.rows[:min(len(c.rows), atMost)])[0]
		began := c.began[:len(rows)]
		c.mu.Unlock()

		var err error
		_ = timing.Retry(c.open, func() error {
			err = c.r.db().Tx(c.open, func(ctx context.Context, tx *sqldb.Tx) error {
				return tables.History.AddDirect(ctx, tx, c.r.cfg.Service, rows, began)
			})
			if sqldb.IsRefusal(err) {
				return nil
			}
			return err
		}, func(err error) { c.r.db().Trouble("record a direct send", err) })

		c.mu.Lock()
		for i, row := range rows {
			if c.bytes -= envelope.Size(row.Message) + recordOverhead; err != nil {
				c.lose(row, err)
			}
			close(c.done[i])
		}
		n := len(rows)
		clear(c.rows[:n])
		c.rows, c.began, c.done = c.rows[n:], c.began[n:], c.done[n:]
		more = len(c.rows) > 0
		c.mu.Unlock()
	}
}

func (c *recorder) lose(row tables.Row, cause error) {
	c.r.metrics.Unrecorded.Inc()
	c.lost.Write(slog.String("topic", row.Topic), slog.String("id", row.Message.UUID), slog.Any("error", cause))
}

// Close closes the backend, and then waits for the last records.
func (c *recorder) Close() error {
	err := c.Backend.Close()
	defer time.AfterFunc(recordGrace, c.giveUp).Stop()
	for {
		c.mu.Lock()
		if len(c.done) == 0 {
			c.giveUp()
			c.mu.Unlock()
			break
		}
		last := c.done[len(c.done)-1]
		c.mu.Unlock()
		<-last
	}
	c.writing.Wait()
	c.late.Flush()
	c.lost.Flush()
	return err
}
