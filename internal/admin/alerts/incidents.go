package alerts

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/admin/status"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/timing"
)

// poisonLull is how long no new poison must arrive before more counts as a new incident, even if the old entries are still open.
const poisonLull = time.Hour

const checkTimeout = 2 * sqldb.Timeout

// check reports this instance's own trouble. If the service's check is due, it runs that too.
func (w *watcher) check(ctx context.Context) error {
	// No other instance starts the chore while this check may still run. A slow check could reopen what a later one has ended.
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	graced, cancel := timing.Grace(ctx, time.Second)
	defer cancel()
	chore := "alerts/" + w.Config.Service
	switch ours, err := tables.Chores.Start(graced, w.DB.DB, chore, checkTimeout+time.Second); {
	case err != nil || !ours && w.own() == nil:
		return err
	case !ours:
		return w.update(ctx, nil, false)
	}
	return errors.Join(w.checkService(ctx), tables.Chores.End(graced, w.DB.DB, chore, w.Every*9/10))
}

func (w *watcher) checkService(ctx context.Context) error {
	found, err := status.Findings(ctx, w.Scope, w.Lag)
	if err != nil {
		return err
	}
	return w.update(ctx, found, true)
}

// update notes findings, and this instance's own. If they are the whole service's, it also ends the incidents that were not found for a while.
func (w *watcher) update(ctx context.Context, found []status.Finding, whole bool) error {
	return w.DB.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error {
		open, err := tables.Incidents.Lock(ctx, tx, w.Config.Service)
		if err != nil {
			return err
		}
		now, err := tx.Now(ctx)
		if err != nil {
			return err
		}
		for _, f := range slices.Concat(found, w.own()) {
			var known *tables.Incident
			if i := slices.IndexFunc(open, func(i tables.Incident) bool { return i.Kind == string(f.Kind) && i.Subject == f.Subject }); i >= 0 {
				known = new(open[i])
				open = slices.Delete(open, i, i+1)
			}
			if err := w.note(ctx, tx, f, known, now); err != nil {
				return err
			}
		}
		for _, i := range open {
			if !whole || i.Announced && now.Sub(i.Seen) < 3*w.Every {
				continue
			}
			if err := w.end(ctx, tx, i, now); err != nil {
				return err
			}
		}
		return nil
	})
}

// note stores a finding, and announces its incident when the time has come. i is nil for a new incident.
func (w *watcher) note(ctx context.Context, tx *sqldb.Tx, f status.Finding, i *tables.Incident, now time.Time) error {
	if i == nil {
		if f.Unknown {
			return nil
		}
		i = &tables.Incident{Service: w.Config.Service, Kind: string(f.Kind), Subject: f.Subject, Since: now}
		if isNew, err := tables.Incidents.Insert(ctx, tx, *i); !isNew { // another instance has just done all this
			return err
		}
	}
	if i.Announced && f.Newest.Sub(i.Newest) > poisonLull {
		i.Announced, i.Since = false, now
	}
	if !i.Announced && !f.Unknown && now.Sub(i.Since) >= f.After {
		if err := w.announce(ctx, tx, Alert{Kind: f.Kind, Subject: f.Subject, Summary: f.Summary, Since: i.Since, At: now}); err != nil {
			return err
		}
		i.Announced = true
	}
	if f.Newest.After(i.Newest) {
		i.Newest = f.Newest
	}
	return tables.Incidents.Update(ctx, tx, *i)
}

func (w *watcher) end(ctx context.Context, tx *sqldb.Tx, i tables.Incident, now time.Time) error {
	if err := tables.Incidents.Delete(ctx, tx, i); err != nil || !i.Announced {
		return err
	}
	summary := fmt.Sprintf("the %s incident is over, after %s", i.Kind, i.Seen.Sub(i.Since).Round(time.Second))
	return w.announce(ctx, tx, Alert{Kind: status.AlertKind(i.Kind), Subject: i.Subject, Recovered: true, Summary: summary, Since: i.Since, At: now})
}

func (w *watcher) announce(ctx context.Context, tx *sqldb.Tx, alert Alert) error {
	alert.Service = w.Config.Service
	payload, err := json.Marshal(alert)
	if err != nil {
		return err
	}
	msg := message.NewMessage(envelope.NewID(), payload)
	msg.Metadata[envelope.Key] = alert.Subject
	var rows []tables.Row
	for name := range w.sinks {
		rows = append(rows, tables.NewRow(name, string(alert.Kind), msg))
	}
	return tables.Queue.Insert(ctx, tx, rows...)
}

// own is the trouble that only this instance knows of.
func (w *watcher) own() []status.Finding {
	if w.Degraded == nil || !w.Degraded() {
		return nil
	}
	return []status.Finding{{Kind: status.AlertDegraded, Subject: "publishing", Summary: "the transport is unavailable, so direct sends go through the outbox"}}
}
