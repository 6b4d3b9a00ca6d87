// Package alerts announces the incidents that status finds.
package alerts

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/admin/status"
	"github.com/millrace-go/millrace/internal/fault"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/timing"
)

// Admin is this package's part of the public Admin.
type Admin struct{ *base.Scope }

// Alert says that an incident has begun, or is over.
type Alert struct {
	Service string           `json:"service"`
	Kind    status.AlertKind `json:"kind"`
	// Subject is "handler NAME", "topic NAME", "saga NAME", "schedule NAME", "service", "outbox" or "publishing".
	Subject   string `json:"subject"`
	Recovered bool   `json:"recovered"`
	// Summary is a sentence for people. It may quote a handler's error.
	Summary string `json:"summary"`
	// Since is when the incident was first seen.
	Since time.Time `json:"since"`
	At    time.Time `json:"at"`
}

// String returns the alert as a chat message.
func (a Alert) String() string {
	word := "ALERT"
	if a.Recovered {
		word = "RECOVERED"
	}
	return fmt.Sprintf("[millrace] %s %s, %s: %s", word, a.Service, a.Subject, a.Summary)
}

// AlertConfig describes [Admin.Watch]. Give every instance of the service the same.
type AlertConfig struct {
	// Hook is called in one instance for each alert, and again later if it fails. Its context ends after 10s.
	Hook func(context.Context, Alert) error
	// Webhook is a URL that each alert is posted to. It never appears in a log or an error.
	Webhook string
	// Format is the webhook's: "json", "slack", "dingtalk" or "wecom". Default "json".
	Format string
	// Lag is how long a due message may wait before that is an incident. Default: the Admin's AlertLag.
	Lag time.Duration
	// Degraded reports whether this instance's publishing is degraded. Default: never.
	Degraded func() bool
	// Every is the time between checks. An incident is over after three without it. Default 10s, or a third of Lag if that is shorter.
	Every time.Duration
}

const (
	alertTimeout = 10 * time.Second
	// alertLife is how long an alert that cannot be delivered is tried.
	alertLife = 24 * time.Hour
)

type watcher struct {
	Admin
	AlertConfig
	sinks map[string]func(context.Context, Alert) error // by queue
}

// Watch announces incidents until ctx ends, and then returns nil. Any number of instances may run it:
// an incident is announced once, and so is its end.
//
// Alerts wait in the database until they are delivered, so a dead webhook delays only its own.
// An outage of the database itself is beyond it: alert on the metrics for that.
func (a Admin) Watch(ctx context.Context, cfg AlertConfig) error {
	if cfg.Lag < 0 || cfg.Every < 0 || cfg.Hook == nil && cfg.Webhook == "" {
		return errors.New("AlertConfig: set Hook or Webhook, and no negative time")
	}
	cfg.Lag = cmp.Or(cfg.Lag, a.Config.AlertLag)
	cfg.Every = cmp.Or(cfg.Every, max(min(10*time.Second, cfg.Lag/3), 100*time.Millisecond))
	w := &watcher{Admin: a, AlertConfig: cfg, sinks: map[string]func(context.Context, Alert) error{}}
	if cfg.Hook != nil {
		w.sinks[tables.AlertQueue(a.Config.Service, "hook")] = cfg.Hook
	}
	if cfg.Webhook != "" {
		hook, err := newWebhook(cfg.Webhook, cfg.Format)
		if err != nil {
			return err
		}
		w.sinks[tables.AlertQueue(a.Config.Service, "webhook")] = hook.post
	}

	var running sync.WaitGroup
	defer running.Wait()
	for name := range w.sinks {
		running.Go(func() { w.deliver(ctx, name) })
	}
	timing.Every(ctx, cfg.Every, func() {
		if err := w.check(ctx); err != nil && ctx.Err() == nil {
			a.DB.Trouble("check for incidents", err)
		}
	})
	return nil
}

// deliver passes a queue's alerts on. The subject is their key, so the end of an incident never arrives before its beginning.
func (w *watcher) deliver(ctx context.Context, name string) {
	consumer := queue.NewConsumer(w.DB, queue.Config{Queue: name, Ordered: true, Limit: 1})
	defer consumer.Close()
	work, cancel := timing.Grace(ctx, time.Second)
	defer cancel()
	_, _, receiver := tables.SplitQueue(name)
	log := w.DB.Log().With("to", receiver)
	consumer.Work(ctx, work, func(ctx context.Context, d *queue.Delivery) error {
		var alert Alert
		err := fault.Recover(func() error {
			if err := json.Unmarshal(d.Message.Payload, &alert); err != nil {
				return err
			}
			ctx, cancel := context.WithTimeout(ctx, alertTimeout)
			defer cancel()
			return w.sinks[name](ctx, alert)
		})
		switch {
		case err == nil || ctx.Err() != nil:
			return err
		case d.Waited > alertLife:
			log.Error("alert dropped", "alert", alert.String(), "error", err)
			return nil
		}
		log.Warn("alert not delivered; retrying", "alert", alert.String(), "error", err)
		return consumer.Postpone(ctx, tables.Postponement{After: min(max(d.Waited/2, w.Every), 5*time.Minute), Reason: "failed"}, d)
	})
}
