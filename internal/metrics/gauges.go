package metrics

import (
	"context"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/instance"
)

// scrapeTimeout is half of Prometheus's default, so that the counters still arrive while the database is away.
const scrapeTimeout = 5 * time.Second

// Source is where the gauges are read from, at each scrape.
type Source struct {
	DB       *instance.Instance
	Admin    *admin.Admin
	Degraded func() bool
}

// Collector returns the set's metrics together with the gauges.
func (m *Set) Collector(source Source) prometheus.Collector {
	c := &collector{Set: m, Source: source}
	gauge := func(name, help string, labels ...string) *prometheus.Desc {
		desc := prometheus.NewDesc(name, help, labels, prometheus.Labels{"service": m.service})
		c.descs = append(c.descs, desc)
		return desc
	}
	c.up = gauge("millrace_database_up", "Whether the database answered this scrape, and takes writes.")
	c.degraded = gauge("millrace_degraded", "Whether this process's direct sends go through the outbox.")
	c.broker = gauge("millrace_handler_broker_backlog", "Messages that wait in the broker. Absent if it did not answer.", "handler", "topic")
	c.sagas = gauge("millrace_saga_instances", "Saga instances that have not ended.", "saga", "status")
	c.running = newRunGauges(gauge)
	for _, g := range outboxGauges {
		c.ofOutbox = append(c.ofOutbox, gauge("millrace_outbox_"+g.name, g.help))
	}
	for _, g := range handlerGauges {
		c.ofHandler = append(c.ofHandler, gauge("millrace_handler_"+g.name, g.help, "handler", "topic"))
	}
	return c
}

// queueState is the outbox's, or a handler's.
type queueState struct {
	admin.Counts
	paused, breakerOpen, disconnected bool
}

type queueGauge struct {
	name, help string
	value      func(queueState) float64
}

var sharedGauges = []queueGauge{
	{"backlog", "Messages in the database that are due or being worked on.", func(q queueState) float64 { return float64(q.Backlog) }},
	{"oldest_age_seconds", "Wait of the oldest due message that is not behind another of its key.", func(q queueState) float64 { return q.Lag().Seconds() }},
	{"waiting_retries", "Messages that wait for a later try.", func(q queueState) float64 { return float64(q.Retries) }},
	{"held_keys", "Keys that stand still behind a failed message.", func(q queueState) float64 { return float64(q.HeldKeys) }},
	{"poison", "Open poison entries.", func(q queueState) float64 { return float64(q.Poison) }},
	{"paused", "Whether an operator has paused it.", func(q queueState) float64 { return oneIf(q.paused) }},
}

var handlerGauges = slices.Concat(sharedGauges, []queueGauge{
	{"postponed", "Messages of the backlog that wait without using an attempt.", func(q queueState) float64 { return float64(q.Postponed) }},
	{"overdue", "Runs that have passed their timeout and have not returned.", func(q queueState) float64 { return float64(q.Overdue) }},
	{"breaker_open", "Whether the breaker is open.", func(q queueState) float64 { return oneIf(q.breakerOpen) }},
	{"disconnected", "Whether some instance cannot subscribe it to the transport.", func(q queueState) float64 { return oneIf(q.disconnected) }},
})

var outboxGauges = slices.Concat(sharedGauges, []queueGauge{
	{"scheduled", "Messages that are not due yet.", func(q queueState) float64 { return float64(q.Scheduled) }},
	{"prepared", "Prepared messages that wait for a decision.", func(q queueState) float64 { return float64(q.Prepared) }},
	{"unresolved", "Prepared messages whose checks have run out.", func(q queueState) float64 { return float64(q.Unresolved) }},
	{"unroutable", "Messages that wait for a subscriber.", func(q queueState) float64 { return float64(q.Unroutable) }},
})

type collector struct {
	*Set
	Source
	running                    runGauges
	up, degraded, broker       *prometheus.Desc
	sagas                      *prometheus.Desc
	ofOutbox, ofHandler, descs []*prometheus.Desc
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	for _, counted := range c.all {
		counted.Describe(out)
	}
	for _, desc := range c.descs {
		out <- desc
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	for _, counted := range c.all {
		counted.Collect(out)
	}
	set := func(desc *prometheus.Desc, value float64, labels ...string) {
		metric, err := prometheus.NewConstMetric(desc, prometheus.GaugeValue, value, labels...)
		if err == nil { // else a damaged row gave it its labels
			out <- metric
		}
	}
	set(c.degraded, oneIf(c.Degraded()))

	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	status, err := c.Admin.Status(ctx)
	if set(c.up, oneIf(err == nil && c.DB.CheckWritable(ctx) == nil)); err != nil {
		c.DB.Trouble("read the metrics", err)
		return
	}
	c.running.collect(status, set)
	for i, desc := range c.ofOutbox {
		set(desc, outboxGauges[i].value(queueState{Counts: status.Outbox, paused: status.ForwardingPaused}))
	}
	for _, s := range status.Sagas {
		set(c.sagas, float64(s.Running), s.Saga, string(admin.SagaRunning))
		set(c.sagas, float64(s.Undoing), s.Saga, string(admin.SagaUndoing))
		set(c.sagas, float64(s.Stuck), s.Saga, string(admin.SagaStuck))
	}
	for _, h := range status.Handlers {
		for i, desc := range c.ofHandler {
			set(desc, handlerGauges[i].value(queueState{h.Counts, h.Paused, h.Breaker != nil, h.SubscribeError != ""}), h.Handler, h.Topic)
		}
		if h.Broker != nil {
			set(c.broker, float64(*h.Broker), h.Handler, h.Topic)
		}
	}
}

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
