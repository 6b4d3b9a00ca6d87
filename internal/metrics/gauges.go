package metrics

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/admin/sagas"
	"github.com/millrace-go/millrace/internal/admin/schedules"
	"github.com/millrace-go/millrace/internal/admin/status"
	"github.com/millrace-go/millrace/internal/instance"
)

// scrapeTimeout is half of Prometheus's default, so that the counters still arrive while the database is away.
const scrapeTimeout = 5 * time.Second

// Source is where the gauges are read from, at each scrape.
type Source struct {
	DB       *instance.Instance
	Status   func(context.Context) (status.Status, error)
	Degraded func() bool
}

// Collector returns the set's metrics together with the gauges.
func (m *Set) Collector(source Source) prometheus.Collector { return &collector{m, source} }

type collector struct {
	*Set
	Source
}

// Describe goes over a status that has one of everything, so each gauge is written in one place.
func (c *collector) Describe(out chan<- *prometheus.Desc) {
	for _, counted := range c.all {
		counted.Describe(out)
	}
	g := gauges{service: c.service, emit: func(desc *prometheus.Desc, _ float64, _ []string) { out <- desc }}
	g.process(false, false)
	g.status(status.Status{Handlers: make([]status.HandlerStatus, 1), Sagas: make([]sagas.SagaCounts, 1), Cron: make([]schedules.CronSchedule, 1)})
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	for _, counted := range c.all {
		counted.Collect(out)
	}
	g := gauges{service: c.service, emit: func(desc *prometheus.Desc, value float64, labels []string) {
		metric, err := prometheus.NewConstMetric(desc, prometheus.GaugeValue, value, labels...)
		if err == nil && !math.IsNaN(value) { // an error means that a damaged row gave it its labels
			out <- metric
		}
	}}
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	status, err := c.Status(ctx)
	if g.process(err == nil && c.DB.CheckWritable(ctx) == nil, c.Degraded()); err != nil {
		c.DB.Trouble("read the metrics", err)
		return
	}
	g.status(status)
}

// absent is the value of a gauge that a scrape leaves out.
var absent = math.NaN()

// gauges emits gauges whose names have one prefix, and that have the same labels.
type gauges struct {
	emit            func(desc *prometheus.Desc, value float64, labels []string)
	service, prefix string
	labels, values  []string
}

func (g gauges) of(part string) gauges {
	g.prefix = part + "_"
	return g
}

func (g gauges) with(label, value string) gauges {
	g.labels, g.values = append(slices.Clip(g.labels), label), append(slices.Clip(g.values), value)
	return g
}

func (g gauges) set(name, help string, value float64) {
	g.emit(prometheus.NewDesc("millrace_"+g.prefix+name, help, g.labels, prometheus.Labels{"service": g.service}), value, g.values)
}

func (g gauges) process(up, degraded bool) {
	g.set("database_up", "Whether the database answered this scrape, and takes writes.", oneIf(up))
	g.set("degraded", "Whether this process's direct sends go through the outbox.", oneIf(degraded))
}

func (g gauges) status(status status.Status) {
	g.presence(status.Presence, status.At)

	outbox := g.of("outbox")
	outbox.presence(status.Forwarder, status.At)
	outbox.queue(status.Outbox, status.ForwardingPaused)
	outbox.set("scheduled", "Messages that are not due yet.", float64(status.Outbox.Scheduled+status.Outbox.Unread))
	outbox.set("prepared", "Prepared messages that wait for a decision.", float64(status.Outbox.Prepared))
	outbox.set("unresolved", "Prepared messages whose checks have run out.", float64(status.Outbox.Unresolved))
	outbox.set("unroutable", "Messages that wait for a subscriber.", float64(status.Outbox.Unroutable))

	for _, h := range status.Handlers {
		if !h.Subscribed { // a handler that was removed can stay in the status for its poison
			h.Presence.State = base.RunUnknown
		}
		inBroker := absent
		if h.Broker != nil {
			inBroker = float64(*h.Broker)
		}
		handler := g.of("handler").with("handler", h.Handler).with("topic", h.Topic)
		handler.presence(h.Presence, status.At)
		handler.queue(h.Counts, h.Paused)
		handler.set("postponed", "Messages of the backlog that wait without using an attempt.", float64(h.Postponed))
		handler.set("overdue", "Runs that have passed their timeout and have not returned.", float64(h.Overdue))
		handler.set("breaker_open", "Whether the breaker is open.", oneIf(h.Breaker != nil))
		handler.set("disconnected", "Whether some instance cannot subscribe it to the transport.", oneIf(h.SubscribeError != ""))
		handler.set("runnable", "Messages in the database and the broker that more instances could work on.", runnable(h))
		handler.set("broker_backlog", "Messages that wait in the broker. Absent if it did not answer.", inBroker)
	}
	for _, s := range status.Sagas {
		for state, n := range map[sagas.SagaStatus]int64{sagas.SagaRunning: s.Running, sagas.SagaUndoing: s.Undoing, sagas.SagaStuck: s.Stuck} {
			g.with("saga", s.Saga).with("status", string(state)).set("saga_instances", "Saga instances that have not ended.", float64(n))
		}
	}
	for _, s := range status.Cron {
		schedule := g.of("schedule").with("schedule", s.Name)
		schedule.presence(s.Presence, status.At)
		schedule.set("late_seconds", "Time since the first tick that is not published was due.", max(0, status.At.Sub(s.NextTick).Seconds()))
		schedule.set("failing", "Whether the last try made no message.", oneIf(s.Error != ""))
		schedule.set("paused", "Whether an operator has paused it.", oneIf(!s.PausedSince.IsZero()))
	}
}

// runnable is the figure to scale on. More instances do nothing for a held key, a pause or an outage.
func runnable(h status.HandlerStatus) float64 {
	if h.Paused || h.Breaker != nil || !h.Subscribed {
		return 0
	}
	n := max(0, h.Backlog-h.Blocked-h.Postponed-h.Overdue)
	if h.Broker != nil {
		n += *h.Broker
	}
	return float64(n)
}

// queue emits what the outbox and a handler both have.
func (g gauges) queue(n status.Counts, paused bool) {
	g.set("backlog", "Messages in the database that are due or being worked on.", float64(n.Backlog))
	g.set("oldest_age_seconds", "Wait of the oldest due message that is not behind another of its key.", n.Lag().Seconds())
	g.set("waiting_retries", "Messages that wait for a later try.", float64(n.Retries))
	g.set("held_keys", "Keys that stand still behind a failed message.", float64(n.HeldKeys))
	g.set("poison", "Open poison entries.", float64(n.Poison))
	g.set("paused", "Whether an operator has paused it.", oneIf(paused))
}

// presence says who runs the service, or a part of it.
func (g gauges) presence(p base.Presence, now time.Time) {
	instances, silence := float64(p.Instances), 0.0
	if p.State == base.RunUnknown {
		instances, silence = absent, absent
	} else if p.Absent() {
		silence = max(0, now.Sub(p.Since).Seconds())
	}
	g.set("instances", "Instances that run it and send heartbeats. Absent if it is not known whether any runs it.", instances)
	g.set("no_instance_seconds", "Time since the last instance stopped or was heard from, or 0 while one runs it.", silence)
}

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
