// Package metrics defines the router's Prometheus metrics. docs/production.md describes each.
package metrics

import (
	"errors"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/outbox"
)

// maxTopics bounds the topic label, for programs that make up topic names as they go.
const maxTopics = 200

// Set counts what this process does.
type Set struct {
	// Unrecorded counts the direct sends that the history lacks.
	Unrecorded prometheus.Counter

	service string

	sent, sendErrors, checks                                       *prometheus.CounterVec
	consumed, consumeErrors, duplicates, retries, poisoned, healed *prometheus.CounterVec
	handleTime, lag                                                *prometheus.HistogramVec
	sendTime                                                       prometheus.Observer
	all                                                            []prometheus.Collector

	mu     sync.Mutex
	topics map[string]*topicMetrics
}

var (
	workBuckets = []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30}
	lagBuckets  = []float64{.005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300, 1800}
)

// New returns the counters and histograms of a service.
func New(service string) *Set {
	m, constant := &Set{service: service, topics: map[string]*topicMetrics{}}, prometheus.Labels{"service": service}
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
	m.Unrecorded = counter("millrace_unrecorded_total", "Direct sends that could not be written to the history.").WithLabelValues()
	m.checks = counter("millrace_prepared_checks_total", "Checks of prepared messages.", "topic", "decision")
	m.consumed = counter("millrace_consumed_total", "Messages that took effect.", "handler", "topic")
	m.consumeErrors = counter("millrace_consume_errors_total", "Attempts that failed or were cut short.", "handler", "topic")
	m.duplicates = counter("millrace_duplicates_total", "Copies of handled messages that were dropped.", "handler", "topic")
	m.retries = counter("millrace_retries_total", "Failed attempts that another follows.", "handler", "topic")
	m.poisoned = counter("millrace_poisoned_total", "Messages that a handler gave up on.", "handler", "topic")
	m.healed = counter("millrace_healed_total", "Messages that the transport lost, and that were sent again.", "handler", "topic")
	m.handleTime = histogram("millrace_handle_duration_seconds", "Time of one attempt, with its transaction.", workBuckets, "handler", "topic")
	m.lag = histogram("millrace_lag_seconds", "Time from a message's publishing to its first attempt.", lagBuckets, "handler", "topic")
	m.sendTime = histogram("millrace_send_duration_seconds", "Time from sending a batch to its last answer.", workBuckets).WithLabelValues()
	return m
}

// Handler holds the series of one handler, so that counting a message looks up no labels.
type Handler struct {
	Consumed, Errors, Duplicates, Retries, Poisoned, Healed prometheus.Counter
	Time, Lag                                               prometheus.Observer
}

// Handler also starts each series at zero, so that a rate sees its first event.
func (m *Set) Handler(name, topic string) Handler {
	l := prometheus.Labels{"handler": name, "topic": topic}
	return Handler{
		Consumed: m.consumed.With(l), Errors: m.consumeErrors.With(l), Duplicates: m.duplicates.With(l),
		Retries: m.retries.With(l), Poisoned: m.poisoned.With(l), Healed: m.healed.With(l), Time: m.handleTime.With(l), Lag: m.lag.With(l),
	}
}

type topicMetrics struct {
	label  string
	sent   prometheus.Counter
	errors map[string]prometheus.Counter // by cause
}

func (m *Set) topic(name string) *topicMetrics {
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

// Checked counts a check of a prepared message.
func (m *Set) Checked(topic string, decision outbox.Decision) {
	m.checks.WithLabelValues(m.topic(topic).label, decision.String()).Inc()
}

// Sent counts the answers to one batch.
func (m *Set) Sent(batch []backends.Outgoing, answers []error, took time.Duration) {
	m.sendTime.Observe(took.Seconds())
	var counts *topicMetrics
	for i, out := range batch {
		if i == 0 || out.Topic != batch[i-1].Topic {
			counts = m.topic(out.Topic)
		}
		if envelope.CountsAsSent(out.Message, answers[i]) {
			counts.sent.Inc()
		} else {
			counts.errors[SendFailure(answers[i])].Inc()
		}
	}
}

// Why a send failed.
const (
	unavailable = "unavailable"
	unroutable  = "unroutable"
	refused     = "refused"
	full        = "full"
)

// SendFailure says in one word why a send failed.
func SendFailure(err error) string {
	switch {
	case errors.Is(err, backends.ErrUnroutable):
		return unroutable
	case errors.Is(err, backends.ErrRefused):
		return refused
	case errors.Is(err, backends.ErrFull):
		return full
	}
	return unavailable
}
