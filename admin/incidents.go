package admin

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/pause"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/sqldb"
)

// poisonLull is the quiet after which more poison is a new incident, though the old is still open.
const poisonLull = time.Hour

const checkTimeout = 2 * sqldb.Timeout

const incidentKey = " WHERE service = $1 AND kind = $2 AND subject = $3"

// An incident is a row that lives while checks keep finding its trouble.
type incident struct {
	kind                AlertKind
	subject             string
	announced           bool
	since, seen, newest time.Time
	now                 time.Time
}

func (w *watcher) key(kind AlertKind, subject, sql string, more ...any) sqldb.Query {
	return sqldb.Q(sql, append([]any{w.cfg.Service, string(kind), subject}, more...)...)
}

// check reports this instance's own trouble and, if it is its turn, the service's.
func (w *watcher) check(ctx context.Context) error {
	// The turn lasts as long as the check may, or a slow one could reopen what a later one has ended.
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	turns, cancel := pause.Grace(ctx, time.Second)
	defer cancel()
	chore := "alerts/" + w.cfg.Service
	switch mine, err := w.db.TakeTurn(turns, chore, checkTimeout+time.Second); {
	case err != nil || !mine && w.own() == nil:
		return err
	case !mine:
		return w.update(ctx, nil, false)
	}
	return errors.Join(w.checkService(ctx), w.db.EndTurn(turns, chore, w.Every*9/10))
}

func (w *watcher) checkService(ctx context.Context) error {
	status, err := w.status(ctx, glance)
	if err != nil {
		return err
	}
	found, err := w.findings(ctx, status)
	if err != nil {
		return err
	}
	return w.update(ctx, found, true)
}

// update notes findings, and this instance's own. If they are the whole service's, it also ends the incidents that have gone quiet.
func (w *watcher) update(ctx context.Context, found []finding, whole bool) error {
	return w.db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error {
		q := sqldb.Q("SELECT kind, subject, announced, since, seen_at, newest_at, {now} FROM millrace_incidents WHERE service = $1 ORDER BY kind, subject {lock}", w.cfg.Service)
		open, err := collect(ctx, tx.Session, q, func(rows *sql.Rows, i *incident) error {
			return rows.Scan(&i.kind, &i.subject, &i.announced, micros{&i.since}, micros{&i.seen}, micros{&i.newest}, micros{&i.now})
		})
		if err != nil {
			return err
		}
		for _, f := range slices.Concat(found, w.own()) {
			var known *incident
			if i := slices.IndexFunc(open, func(i incident) bool { return i.kind == f.kind && i.subject == f.subject }); i >= 0 {
				known = new(open[i])
				open = slices.Delete(open, i, i+1)
			}
			if err := w.note(ctx, tx, f, known); err != nil {
				return err
			}
		}
		for _, i := range open {
			if !whole || i.announced && i.now.Sub(i.seen) < 3*w.Every {
				continue
			}
			if err := w.end(ctx, tx, i); err != nil {
				return err
			}
		}
		return nil
	})
}

func (w *watcher) note(ctx context.Context, tx *sqldb.Tx, f finding, i *incident) error {
	if i == nil {
		if f.unknown {
			return nil
		}
		i = &incident{}
		if err := tx.Get(ctx, sqldb.Q("SELECT {now}"), micros{&i.now}); err != nil {
			return err
		}
		i.since = i.now
		n, err := tx.Exec(ctx, w.key(f.kind, f.subject, tx.InsertNew("millrace_incidents (service, kind, subject, announced, since, seen_at, newest_at) VALUES ($1, $2, $3, 0, 0, 0, 0)")))
		if err != nil || n == 0 { // another instance has just done all this
			return err
		}
	}
	if i.announced && f.newest.Sub(i.newest) > poisonLull {
		i.announced, i.since = false, i.now
	}
	announced := 1
	if !i.announced {
		if f.unknown || i.now.Sub(i.since) < f.after {
			announced = 0
		} else if err := w.announce(ctx, tx, Alert{Kind: f.kind, Subject: f.subject, Summary: f.summary, Since: i.since, At: i.now}); err != nil {
			return err
		}
	}
	return tx.Do(ctx, w.key(f.kind, f.subject, "UPDATE millrace_incidents SET announced = $4, since = $5, seen_at = {now}, newest_at = $6"+incidentKey,
		announced, i.since.UnixMicro(), max(f.newest.UnixMicro(), i.newest.UnixMicro(), 0)))
}

func (w *watcher) end(ctx context.Context, tx *sqldb.Tx, i incident) error {
	if err := tx.Do(ctx, w.key(i.kind, i.subject, "DELETE FROM millrace_incidents"+incidentKey)); err != nil || !i.announced {
		return err
	}
	summary := fmt.Sprintf("the %s incident is over, after %s", i.kind, i.seen.Sub(i.since).Round(time.Second))
	return w.announce(ctx, tx, Alert{Kind: i.kind, Subject: i.subject, Recovered: true, Summary: summary, Since: i.since, At: i.now})
}

func (w *watcher) announce(ctx context.Context, tx *sqldb.Tx, alert Alert) error {
	alert.Service = w.cfg.Service
	payload, err := json.Marshal(alert)
	if err != nil {
		return err
	}
	msg := message.NewMessage(envelope.NewID(), payload)
	msg.Metadata[envelope.Key] = alert.Subject
	var rows []queue.Row
	for name := range w.sinks {
		rows = append(rows, queue.NewRow(name, string(alert.Kind), msg))
	}
	return queue.Insert(ctx, tx, rows...)
}
