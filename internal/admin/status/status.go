// Package status counts what waits in a service, and says what needs an operator.
package status

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/admin/entries"
	"github.com/millrace-go/millrace/internal/admin/fleet"
	"github.com/millrace-go/millrace/internal/admin/handlers"
	"github.com/millrace-go/millrace/internal/admin/sagas"
	"github.com/millrace-go/millrace/internal/admin/schedules"
	"github.com/millrace-go/millrace/internal/heal"
	"github.com/millrace-go/millrace/internal/tables"
)

// Admin is this package's part of the public Admin.
type Admin struct{ *base.Scope }

// Fleet is its part of the public Fleet.
type Fleet struct{ *fleet.Fleet }

// Status is what waits in a service, and why.
type Status struct {
	Service string `json:"service"`
	// At is the database's time.
	At time.Time `json:"at"`
	// Concerns lists what needs an operator, the most serious first. It is empty if all is clear.
	Concerns []Concern `json:"concerns"`
	// Notes say what is not checked, and which settings let the broker lose messages. They last, and may be meant, so they are no concerns.
	Notes []string `json:"notes,omitempty"`
	// Presence says whether any instance is running, and Forwarder whether any forwards the outbox. Instances lists the running ones.
	Presence  base.Presence `json:"presence"`
	Forwarder base.Presence `json:"forwarder"`
	Instances []Instance    `json:"instances"`
	// Cron lists the schedules.
	Cron []schedules.CronSchedule `json:"cron"`
	// Outbox covers everything that has not been sent. Topics divides it up, and leaves out
	// topics with nothing to report.
	Outbox           Counts          `json:"outbox"`
	ForwardingPaused bool            `json:"forwarding_paused"`
	Topics           []TopicStatus   `json:"topics"`
	Handlers         []HandlerStatus `json:"handlers"`
	// ForwardingPause is set while ForwardingPaused is.
	ForwardingPause *handlers.Pause `json:"forwarding_pause,omitempty"`
	// Sagas are those that have any instance.
	Sagas []sagas.SagaCounts `json:"sagas"`
	// UnusedConfig lists the keys under topics and handlers in the config whose names nothing in the service has used.
	UnusedConfig []string `json:"unused_config,omitempty"`
	// BrokerError says why some handlers lack the broker's backlog.
	BrokerError string `json:"broker_error,omitempty"`
	// Partial says that a queue was too long to read whole. The rows that were not read are in no topic. They count as backlog if they are due, and otherwise as unread.
	Partial bool `json:"partial"`

	snapshot *tables.Snapshot
}

// Counts describes the messages of an outbox, a topic or a handler.
type Counts struct {
	// Backlog counts the messages in the database that are due or being worked on.
	Backlog int64 `json:"backlog"`
	// OldestSeconds is how long the oldest of them has waited.
	OldestSeconds float64 `json:"oldest_seconds"`
	// Blocked is the part of the backlog that waits for an earlier message of its key.
	Blocked int64 `json:"blocked"`
	// Postponed is the part of the backlog that waits without using an attempt: for an outage to pass, or because the handler asked to.
	Postponed int64 `json:"postponed"`
	// Running is the part of the backlog that is in a long run. Within its timeout, that does not count as waiting.
	Running int64 `json:"running"`
	// Overdue is the part of the backlog whose run has not returned after its timeout or its cancel.
	Overdue int64 `json:"overdue"`
	// HeldKeys counts the keys that stand still behind a failed message.
	HeldKeys int64 `json:"held_keys"`
	// Retries have failed, and wait for a later attempt.
	Retries int64 `json:"retries"`
	// Scheduled are not due yet. Those of a handler are the timers of its saga.
	Scheduled int64 `json:"scheduled"`
	// Unread are not due yet, and were only counted. They may be scheduled, or wait for another try.
	Unread int64 `json:"unread"`
	// Prepared wait for a decision, and are still being checked. See [Counts.Undecided].
	Prepared int64 `json:"prepared"`
	// Unroutable wait for a subscriber.
	Unroutable int64 `json:"unroutable"`
	// Poison counts open entries, and Unresolved the prepared messages among them.
	Poison     int64 `json:"poison"`
	Unresolved int64 `json:"unresolved"`
	// LastError is the latest failure among the messages that still wait.
	LastError   string    `json:"last_error,omitempty"`
	LastErrorAt time.Time `json:"last_error_at,omitzero"`

	lag          time.Duration // leaves out blocked messages, because the trouble is the message that blocks them
	newestPoison time.Time
	// Each kind of trouble has its own most common error.
	poisonError, unresolvedError, retryError, waitError string
}

// Lag is how long the oldest due message has waited, leaving out those behind another of their key.
func (c Counts) Lag() time.Duration { return c.lag }

// Undecided counts all prepared messages, whether or not their checks have run out.
func (c Counts) Undecided() int64 { return c.Prepared + c.Unresolved }

// OtherPoison counts the open entries that are not prepared messages. These are the ones to replay or discard.
func (c Counts) OtherPoison() int64 { return c.Poison - c.Unresolved }

// TopicStatus describes a topic's unsent messages.
type TopicStatus struct {
	Topic string `json:"topic"`
	Counts
}

// HandlerStatus describes a handler.
type HandlerStatus struct {
	Handler string `json:"handler"`
	Topic   string `json:"topic"`
	// Renamed is the handler's name in the code, if it has router.Formerly.
	Renamed string `json:"renamed,omitempty"`
	// NoIDAt is about when it last got a message with no id of its own.
	NoIDAt time.Time `json:"no_id_at,omitzero"`
	// Subscribed is false for a handler known only by the messages or poison that it has left.
	Subscribed bool `json:"subscribed"`
	Ordered    bool `json:"ordered"`
	Paused     bool `json:"paused"`
	// Presence says who runs the handler.
	Presence base.Presence `json:"presence"`
	// Pause is set while Paused is.
	Pause *handlers.Pause `json:"pause,omitempty"`
	// RateLimit is as in the config, such as "20/s". BreakerFailures is how many failures open the breaker, or 0 if it has none.
	RateLimit       string `json:"rate_limit,omitempty"`
	BreakerFailures int    `json:"breaker_failures,omitempty"`
	// Limits are those of max_running and per_tenant, such as "max_running 50".
	Limits []string `json:"limits,omitempty"`
	// Tenants are the five with the most waiting messages. It is empty if no message has a tenant, and no limit holds any.
	Tenants []tables.TenantBacklog `json:"tenants,omitempty"`
	// Transport is "stock" for a handler on a stock router. Otherwise it is the kind that it last ran on: "sql", "bus", "custom", or a broker's such as "amqp".
	Transport string `json:"transport"`
	// Broker counts the messages that wait in the transport, on top of Backlog. It is nil if there
	// is no broker, or no answer from it.
	Broker *int64 `json:"broker"`
	// Breaker is nil unless the handler's breaker is open.
	Breaker *OpenBreaker `json:"breaker,omitempty"`
	// Runs are the oldest few of those that are Running or Overdue.
	Runs []base.Run `json:"runs,omitempty"`
	// Backfill is nil unless one is under way.
	Backfill *Backfill `json:"backfill,omitempty"`
	// SubscribeError is set while some instance cannot subscribe the handler to the transport.
	SubscribeError string `json:"subscribe_error,omitempty"`
	// Healed counts the messages that the transport lost and that have come again. Early is the part of Blocked that waits for a missing message.
	Healed int64 `json:"healed"`
	Early  int64 `json:"early"`
	Counts

	gate         tables.Gate
	ledger       *heal.Status
	storage      backends.Storage
	storageError string

	recorded bool  // it keeps an inbox
	handled  int64 // see [Admin.tallyPace]
}

// OpenBreaker describes a breaker that lets only probes run.
type OpenBreaker struct {
	Since     time.Time `json:"since"`
	NextProbe time.Time `json:"next_probe"`
	// Error is the last failure that the breaker saw.
	Error string `json:"error"`
}

// Status reports on the outbox and each handler. It answers without the broker if that takes over two seconds.
func (a Admin) Status(ctx context.Context) (Status, error) {
	status, err := a.status(ctx, thorough, a.Config.AlertLag)
	if err != nil {
		return Status{}, fmt.Errorf("status: %w", err)
	}
	status.snapshot = a.oldSnapshot(ctx, status.At)
	return status.review(a.Config.AlertLag).Status, nil
}

// tally gathers a Status.
type tally struct {
	Status
	depth
	topics   map[string]*TopicStatus
	handlers map[string]*HandlerStatus
	// errors are samples, by the field that gets the most common one.
	errors map[*string][]string
}

func (a Admin) status(ctx context.Context, d depth, lag time.Duration) (Status, error) {
	now, err := a.DB.Now(ctx)
	if err != nil {
		return Status{}, err
	}
	t := &tally{Status: Status{Service: a.Config.Service, At: now}, depth: d, topics: map[string]*TopicStatus{}, handlers: map[string]*HandlerStatus{}, errors: map[*string][]string{}}
	for _, step := range []func(context.Context, *tally) error{
		a.tallyHandlers, a.tallyHealing, a.tallyBackfills, a.tallyQueues, a.tallyBacklogs, a.tallyPoison, a.tallySagas, a.tallyInstances, a.tallyUnusedTopics,
	} {
		if err := step(ctx, t); err != nil {
			return Status{}, err
		}
	}
	for field, sample := range t.errors {
		if len(sample) > 0 {
			*field = a.ShowError(sample[entries.Commonest(sample)])
		}
	}
	t.Topics, t.Handlers = base.ByName(t.topics), base.ByName(t.handlers)
	return t.Status, a.tallyPace(ctx, t.Handlers, lag)
}

func (a Admin) tallyHandlers(ctx context.Context, t *tally) error {
	subs, gates, err := a.Handlers(ctx)
	if err != nil {
		return err
	}
	pauses, err := tables.Pauses.Describe(ctx, a.DB.Pool())
	if err != nil {
		return err
	}
	t.ForwardingPause = (*handlers.Pause)(pauses[tables.OutboxQueue(a.Config.Service)])
	t.ForwardingPaused = t.ForwardingPause != nil
	broker, err := handlers.AskBroker(ctx, a.Scope, subs)
	if err != nil {
		t.BrokerError = a.ShowError(err.Error())
	}
	disconnects, err := tables.Disconnects.Current(ctx, a.DB.Pool())
	for i, sub := range subs {
		gate, pause := gates[sub.Queue], (*handlers.Pause)(pauses[sub.Queue])
		h := &HandlerStatus{
			Handler: sub.Handler, Topic: sub.Topic, Subscribed: true, Ordered: sub.Ordered, Transport: sub.Transport,
			Paused: pause != nil, Pause: pause, Broker: broker[i].Backlog, storage: broker[i].Storage, storageError: a.ShowError(broker[i].StorageError),
			recorded: sub.Recorded, Renamed: sub.Renamed, NoIDAt: sub.NoIDAt,
			SubscribeError: a.ShowError(disconnects[sub.Queue]), RateLimit: gate.Rate, BreakerFailures: gate.Failures, Limits: gate.Limits(), gate: gate,
		}
		if !gate.OpenSince.IsZero() {
			h.Breaker = &OpenBreaker{Since: gate.OpenSince, NextProbe: gate.NextProbe, Error: a.ShowError(gate.Error)}
		}
		t.handlers[sub.Handler] = h
	}
	for _, name := range a.Config.Handlers {
		if !slices.ContainsFunc(subs, func(sub tables.Subscription) bool { return sub.Handler == name || sub.Renamed == name }) {
			t.UnusedConfig = append(t.UnusedConfig, "handlers."+name)
		}
	}
	return err
}

func (a Admin) tallyBackfills(ctx context.Context, t *tally) error {
	backfills, err := tables.Backfills.UnderWay(ctx, a.DB.Pool())
	for _, b := range backfills {
		if _, service, handler := tables.SplitQueue(b.Queue); service == a.Config.Service && t.handlers[handler] != nil {
			t.handlers[handler].Backfill = &Backfill{StartedAt: b.StartedAt, Phase: string(b.Phase), Copied: b.Copied, Reached: b.Read.SentAt, Error: a.ShowError(b.Error)}
		}
	}
	return err
}

// tallyUnusedTopics finds the topics in the config that nothing in the service has. Their settings do nothing.
func (a Admin) tallyUnusedTopics(ctx context.Context, t *tally) error {
	if len(a.Config.Topics) == 0 {
		return nil
	}
	used, err := tables.Topics.InUse(ctx, a.DB.Pool(), a.Config.Service)
	for _, name := range a.Config.Topics {
		if !slices.Contains(used, name) && t.topics[name] == nil {
			t.UnusedConfig = append(t.UnusedConfig, "topics."+name)
		}
	}
	return err
}

// counts returns the places where a message is counted. No handler means the outbox.
func (t *tally) counts(handler, topic string) []*Counts {
	switch {
	case handler != "":
		t.handlers[handler] = cmp.Or(t.handlers[handler], &HandlerStatus{Handler: handler, Topic: topic})
		return []*Counts{&t.handlers[handler].Counts}
	case topic == "":
		return []*Counts{&t.Outbox}
	}
	t.topics[topic] = cmp.Or(t.topics[topic], &TopicStatus{Topic: topic})
	return []*Counts{&t.Outbox, &t.topics[topic].Counts}
}

func (c *Counts) failed(at time.Time, text string) {
	if !at.Before(c.LastErrorAt) {
		c.LastError, c.LastErrorAt = text, at
	}
}

func (a Admin) tallyPoison(ctx context.Context, t *tally) error {
	sums, err := tables.Poison.SumOpen(ctx, a.DB.Pool(), a.Config.Service)
	for i := 0; i < len(sums) && err == nil; i++ {
		sum := sums[i]
		var others, unresolved []string
		if others, err = tables.Poison.Errors(ctx, a.DB.Pool(), a.Config.Service, sum, false); err == nil && sum.Unresolved > 0 {
			unresolved, err = tables.Poison.Errors(ctx, a.DB.Pool(), a.Config.Service, sum, true)
		}
		for _, c := range t.counts(sum.Handler, sum.Topic) {
			t.errors[&c.poisonError], t.errors[&c.unresolvedError] = append(t.errors[&c.poisonError], others...), unresolved
			c.Poison, c.Unresolved, c.HeldKeys = c.Poison+sum.Count, c.Unresolved+sum.Unresolved, c.HeldKeys+sum.HeldKeys
			if c.failed(sum.Newest, a.ShowError(sum.Error)); sum.Newest.After(c.newestPoison) {
				c.newestPoison = sum.Newest
			}
		}
	}
	return err
}

// Backfill describes a backfill that is under way. Its handler runs nothing until it is done.
type Backfill struct {
	StartedAt time.Time `json:"started_at"`
	// Phase is "waiting" for the transport and for sends that are under way, "copying" the history, or "ordering" live messages behind it.
	Phase string `json:"phase"`
	// Copied counts the messages so far, and Reached is when the last row that it has read was sent.
	Copied  int64     `json:"copied"`
	Reached time.Time `json:"reached"`
	// Error says why it does not move, if that is known.
	Error string `json:"error,omitempty"`
}

// tallyPace counts what each handler has handled in the last period, up to what the broker holds for it.
func (a Admin) tallyPace(ctx context.Context, handlers []HandlerStatus, period time.Duration) (err error) {
	for i := 0; i < len(handlers) && err == nil; i++ {
		if h := &handlers[i]; h.Broker != nil && *h.Broker > 0 {
			h.handled, err = tables.Inbox.CountRecent(ctx, a.DB.Pool(), a.Config.Service, h.Handler, period, *h.Broker)
		}
	}
	return err
}

func (a Admin) tallySagas(ctx context.Context, t *tally) error {
	names, err := tables.Sagas.Names(ctx, a.DB.Pool(), a.Config.Service)
	if err != nil {
		return err
	}
	t.Sagas = make([]sagas.SagaCounts, len(names))
	for i, name := range names {
		c := &t.Sagas[i]
		c.Saga = name
		counts := map[sagas.SagaStatus]*int64{sagas.SagaStuck: &c.Stuck}
		if t.countRest {
			counts[sagas.SagaRunning], counts[sagas.SagaUndoing] = &c.Running, &c.Undoing
		}
		for status, count := range counts {
			if *count, err = tables.Sagas.Count(ctx, a.DB.Pool(), a.Config.Service, name, string(status)); err != nil {
				return err
			}
		}
		if c.Stuck == 0 {
			continue
		}
		page, err := sagas.Admin(a).Sagas(ctx, sagas.SagaFilter{Saga: name, Status: sagas.SagaStuck})
		if err != nil {
			return err
		}
		if len(page.Items) > 0 {
			last := page.Items[entries.Commonest(base.Convert(page.Items, func(s sagas.SagaInstance) string { return s.Error }))]
			c.LastError, c.LastErrorAt = fmt.Sprintf("instance %q, step %s: %s", last.ID, last.Step, last.Error), last.UpdatedAt
		}
	}
	return nil
}

// Findings is the quick look that a check for incidents takes.
func Findings(ctx context.Context, scope *base.Scope, lag time.Duration) ([]Finding, error) {
	status, err := Admin{scope}.status(ctx, glance, lag)
	return status.review(lag).findings, err
}
