package router

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/outbox"
)

// maxTopics bounds the topic label, for programs that make up topic names as they go.
const maxTopics = 200

// metrics counts what this process does. The message path holds the children, and looks up no labels.
type metrics struct {
	sent, sendErrors, checks                               *prometheus.CounterVec
	consumed, consumeErrors, duplicates, retries, poisoned *prometheus.CounterVec
	handleTime, lag                                        *prometheus.HistogramVec
	sendTime                                               prometheus.Observer
	all                                                    []prometheus.Collector

	mu     sync.Mutex
	topics map[string]*topicMetrics
}

var (
	workBuckets = []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30}
	lagBuckets  = []float64{.005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300, 1800}
)

func newMetrics(service string) *metrics {
	m, constant := &metrics{topics: map[string]*topicMetrics{}}, prometheus.Labels{"service": service}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		vec := prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help, ConstLabels: constant}, labels)
		m.all = append(m.all, vec)
		return vec
	}
	histogram := func(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
		vec := prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, ConstLabels: constant, Buckets: buckets}, labels)
		m.all = append(m.all, vec)
		return vec
	}
	m.sent = counter("millrace_sent_total", "Messages that the transport confirmed.", "topic")
	m.sendErrors = counter("millrace_send_errors_total", "Tries at sending a message that failed.", "topic", "cause")
	m.checks = counter("millrace_prepared_checks_total", "Checks of prepared messages.", "topic", "decision")
	m.consumed = counter("millrace_consumed_total", "Messages that took effect.", "handler", "topic")
	m.consumeErrors = counter("millrace_consume_errors_total", "Attempts that failed or were cut short.", "handler", "topic")
	m.duplicates = counter("millrace_duplicates_total", "Copies of handled messages that were dropped.", "handler", "topic")
	m.retries = counter("millrace_retries_total", "Failed attempts that another follows.", "handler", "topic")
	m.poisoned = counter("millrace_poisoned_total", "Messages that a handler gave up on.", "handler", "topic")
	m.handleTime = histogram("millrace_handle_duration_seconds", "Time of one attempt, with its transaction.", workBuckets, "handler", "topic")
	m.lag = histogram("millrace_lag_seconds", "Time from a message's publishing to its first attempt.", lagBuckets, "handler", "topic")
	m.sendTime = histogram("millrace_send_duration_seconds", "Time from sending a batch to its last answer.", workBuckets).WithLabelValues()
	return m
}

type handlerMetrics struct {
	consumed, errors, duplicates, retries, poisoned prometheus.Counter
	time, lag                                       prometheus.Observer
}

// handler also starts each series at zero, so that a rate sees its first event.
func (m *metrics) handler(h *handler) handlerMetrics {
	l := prometheus.Labels{"handler": h.name, "topic": h.topic}
	return handlerMetrics{
		consumed: m.consumed.With(l), errors: m.consumeErrors.With(l), duplicates: m.duplicates.With(l),
		retries: m.retries.With(l), poisoned: m.poisoned.With(l), time: m.handleTime.With(l), lag: m.lag.With(l),
	}
}

type topicMetrics struct {
	label  string
	sent   prometheus.Counter
	errors map[string]prometheus.Counter // by cause
}

func (m *metrics) topic(name string) *topicMetrics {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.topics[name] == nil && (len(m.topics) >= maxTopics || envelope.CheckName("topic", name) != nil) {
		name = "(other)"
	}
	if m.topics[name] == nil {
		t := &topicMetrics{label: name, sent: m.sent.WithLabelValues(name), errors: map[string]prometheus.Counter{}}
		for _, cause := range []string{unavailable, unroutable, refused, full} {
			t.errors[cause] = m.sendErrors.WithLabelValues(name, cause)
		}
		m.topics[name] = t
	}
	return m.topics[name]
}

func (m *metrics) checked(topic string, decision outbox.Decision) {
	m.checks.WithLabelValues(m.topic(topic).label, decision.String()).Inc()
}
