package status

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/admin/handlers"
	"github.com/millrace-go/millrace/internal/admin/sagas"
	"github.com/millrace-go/millrace/internal/admin/schedules"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/tables"
)

// A Concern is something in a [Status] that needs an operator. Subject and Text make one sentence.
type Concern struct {
	// Kind is an [AlertKind], or one of "retrying", "postponed", "paused", "backfill", "no_heartbeat", "broker", "broker_backlog", "no_id", "unchecked", "old_snapshot" and "config".
	Kind string `json:"kind"`
	// Serious says that it is a failure, and not only a wait.
	Serious bool `json:"serious"`
	// Handler or Topic is set if the concern is about one.
	Handler string `json:"handler,omitempty"`
	Topic   string `json:"topic,omitempty"`
	// Schedule is set if the concern is about one.
	Schedule string `json:"schedule,omitempty"`
	// Saga is set if the concern is about one.
	Saga    string `json:"saga,omitempty"`
	Subject string `json:"subject"`
	Text    string `json:"text"`
	// Detail is the error behind it, if any.
	Detail string `json:"detail,omitempty"`
}

// A Finding is trouble that one check saw.
type Finding struct {
	Kind             AlertKind
	Subject, Summary string
	// After is how long it must last to be announced.
	After time.Duration
	// Newest is the time of its latest poison entry.
	Newest time.Time
	// Unknown says that the check could not tell, so an incident neither begins nor ends.
	Unknown bool
}

// A review goes through a status, one subject after another. It words each trouble twice: as a concern, and as a finding for an alert.
type review struct {
	Status
	// lag is how long a message may wait, or an instance be away, before that is an incident.
	lag time.Duration
	// about is the present subject, and subject its name in an alert.
	about    Concern
	subject  string
	findings []Finding
}

// review must follow [Admin.tallyPace] with the same lag.
func (s Status) review(lag time.Duration) *review {
	r := &review{Status: s, lag: lag}
	r.Concerns = []Concern{}
	r.ofPresence()
	for _, schedule := range s.Cron {
		r.ofSchedule(schedule)
	}
	r.turnTo("outbox", Concern{Subject: "The outbox"})
	r.ofQueue(s.Outbox, s.ForwardingPause, "")
	for _, t := range s.Topics {
		r.ofTopic(t)
	}
	for _, h := range s.Handlers {
		r.ofHandler(h)
	}
	for _, saga := range s.Sagas {
		r.ofSaga(saga)
	}
	r.about = Concern{Subject: "The config"}
	for _, key := range s.UnusedConfig {
		r.warn("config", "has "+key+", and nothing in the service has used that name: check its spelling", "")
	}
	if s.BrokerError != "" {
		r.about = Concern{Subject: "The broker"}
		r.warn("broker", "did not answer, so its backlog is not counted", s.BrokerError)
	}
	if s.snapshot != nil {
		r.ofSnapshot(s.snapshot)
	}
	rank := map[bool]int{true: 0, false: 1}
	slices.SortStableFunc(r.Concerns, func(a, b Concern) int { return cmp.Compare(rank[a.Serious], rank[b.Serious]) })
	return r
}

func (r *review) turnTo(subject string, about Concern) { r.subject, r.about = subject, about }

func (r *review) warn(kind, text, detail string) {
	one := r.about
	one.Kind, one.Text, one.Detail = kind, text, detail
	r.Concerns = append(r.Concerns, one)
}

func (r *review) fail(kind AlertKind, text, detail string) {
	r.warn(string(kind), text, detail)
	r.Concerns[len(r.Concerns)-1].Serious = true
}

// alert adds a finding, and returns it so that the caller can say more.
func (r *review) alert(kind AlertKind, format string, args ...any) *Finding {
	r.findings = append(r.findings, Finding{Kind: kind, Subject: r.subject, Summary: fmt.Sprintf(format, args...)})
	return &r.findings[len(r.findings)-1]
}

// ofPresence says who is not running. If that is the whole service, it does not repeat it for each part.
func (r *review) ofPresence() {
	r.turnTo("service", Concern{Subject: "Service " + r.Service})
	r.ofAbsence(r.Presence, "has no running instance", true)
	running := r.Presence.State == base.RunRunning
	// A service on a stock router may have no use for its outbox.
	used := r.Forwarder.Absent() || r.Outbox.Backlog+r.Outbox.Scheduled > 0
	r.turnTo("outbox", Concern{Subject: "The outbox"})
	r.ofAbsence(r.Forwarder, "has no running forwarder", running && used)
	for _, h := range r.Handlers {
		if h.Subscribed || h.Backlog+h.Retries > 0 { // otherwise it was removed, and has left only poison
			r.turnTo("handler "+h.Handler, Concern{Subject: h.Handler, Handler: h.Handler})
			r.ofAbsence(h.Presence, "has no running instance", running)
		}
	}
}

func (r *review) ofAbsence(p base.Presence, text string, isConcern bool) {
	if p.State == base.RunRunning {
		return
	}
	if isConcern && p.Absent() {
		r.fail(AlertNoInstance, text+" "+r.explain(p), "")
	} else if isConcern {
		r.warn("no_heartbeat", "may not be running: no instance has ever reported it", "")
	}
	f := r.alert(AlertNoInstance, "no instance is running %s", r.explain(p))
	f.After = r.lag                                                          // a restart is no incident
	f.Unknown = !p.Absent() || r.subject != "service" && r.Presence.Absent() // one alert is enough for the whole service
}

// explain ends a sentence which says that nobody is running.
func (r *review) explain(p base.Presence) string {
	if p.State == base.RunSilent {
		return r.since(p.Since) + ": the last one has died, is frozen, or cannot write to the database"
	}
	return r.since(p.Since) + ", when the last one stopped"
}

func (r *review) ofSchedule(s schedules.CronSchedule) {
	r.turnTo("schedule "+s.Name, Concern{Subject: "Schedule " + s.Name, Schedule: s.Name})
	trouble := "is overdue by " + r.age(s.NextTick)
	switch {
	case s.Overdue && s.Presence.State != base.RunRunning:
		trouble += ", and no instance runs it: start one, or use `millrace cron remove` if the schedule is no longer wanted"
	case s.Error != "":
		trouble = "could not make its message"
	case s.Overdue:
		trouble += ", although an instance runs it: its value function may not have returned"
	default:
		if !s.PausedSince.IsZero() {
			r.ofPause(handlers.Pause{Actor: s.PausedBy, Since: s.PausedSince})
		} else if s.Presence.Absent() {
			r.warn(string(AlertNoInstance), "has no running instance "+r.explain(s.Presence), "")
		}
		return
	}
	r.fail(AlertSchedule, trouble, s.Error)
	if f := r.alert(AlertSchedule, "it %s", trouble); s.Error != "" {
		f.Summary += "; the last error: " + excerpt(s.Error)
	}
}

func (r *review) ofTopic(t TopicStatus) {
	r.turnTo("topic "+t.Topic, Concern{Subject: "Topic " + t.Topic, Topic: t.Topic})
	if t.Unresolved > 0 {
		r.fail(AlertUnresolved, "has "+base.Counted(t.Unresolved, "prepared message")+" that no check could decide", t.unresolvedError)
		r.alert(AlertUnresolved, "%d prepared, and no check gave an answer: see `millrace prepared list`", t.Unresolved).Newest = t.newestPoison
	}
	if t.Unroutable > 0 {
		r.warn(string(AlertUnroutable), "has "+base.Counted(t.Unroutable, "message")+" that nobody subscribes to", "")
		r.alert(AlertUnroutable, "messages wait in the outbox because nobody subscribes")
	}
}

func (r *review) ofSaga(s sagas.SagaCounts) {
	r.turnTo("saga "+s.Saga, Concern{Subject: "Saga " + s.Saga, Saga: s.Saga})
	if s.Stuck > 0 {
		r.fail(AlertSagaStuck, "has "+base.Counted(s.Stuck, "stuck instance")+", whose undo cannot finish", s.LastError)
		r.alert(AlertSagaStuck, "%d stuck: see `millrace saga list --status stuck`; for example %s", s.Stuck, excerpt(s.LastError))
	}
}

// noIDShownFor is how long status names a handler after its last message with no id.
const noIDShownFor = 24 * time.Hour

func (r *review) ofHandler(h HandlerStatus) {
	r.turnTo("handler "+h.Handler, Concern{Subject: h.Handler, Handler: h.Handler})
	if h.Breaker != nil {
		r.fail(AlertBreaker, "has had an open breaker for "+r.age(h.Breaker.Since)+", so only probes run", h.Breaker.Error)
		r.alert(AlertBreaker, "the breaker is open; the last error: %s", excerpt(h.Breaker.Error))
	}
	if h.SubscribeError != "" {
		r.fail(AlertDisconnected, "cannot subscribe to the transport", h.SubscribeError)
		r.alert(AlertDisconnected, "it cannot subscribe to the transport: %s", excerpt(h.SubscribeError))
	}
	if b := h.Backfill; b != nil {
		progress := "waits for the transport, or for sends that are under way"
		if b.Phase != string(tables.PhaseWaiting) {
			progress = fmt.Sprintf("has copied %s, sent up to %s UTC", base.Counted(b.Copied, "message"), b.Reached.UTC().Format(time.DateTime))
		}
		r.warn("backfill", "has not started: its backfill "+progress, b.Error)
	}
	r.ofQueue(h.Counts, h.Pause, h.whyBehind())
	r.ofBroker(h)
	r.ofStorage(h)
	r.ofHealing(h)
	if !h.NoIDAt.IsZero() && r.At.Sub(h.NoIDAt) < noIDShownFor {
		r.warn("no_id", "gets messages with no id of their own, so an event that is sent twice takes effect twice: give it router.DeriveID", "")
	}
}

// whyBehind ends the sentence which says that the handler is behind.
func (h HandlerStatus) whyBehind() (why string) {
	if h.RateLimit != "" {
		why = ", and its rate limit is " + h.RateLimit
	}
	if i := slices.IndexFunc(h.Tenants, func(b tables.TenantBacklog) bool { return b.HeldBy != "" }); i >= 0 {
		why += ", and it is at its limit " + h.Tenants[i].HeldBy
	}
	if len(h.Tenants) > 0 && h.Tenants[0].Tenant != "" {
		why += fmt.Sprintf("; tenant %q has the most waiting", h.Tenants[0].Tenant)
	}
	return why
}

// ofQueue notes what can be wrong with both a handler and the outbox.
func (r *review) ofQueue(n Counts, pause *handlers.Pause, why string) {
	var held string // said once, in the first concern that can hold keys
	if n.HeldKeys > 0 {
		held = fmt.Sprintf(", and %s on hold with %s waiting behind", base.Counted(n.HeldKeys, "key"), humanize.Comma(n.Blocked))
	}
	if n.OtherPoison() > 0 {
		r.fail(AlertPoison, "has "+base.Counted(n.OtherPoison(), "poison message")+held, n.poisonError)
		r.alert(AlertPoison, "%d in the poison store; the most common error: %s", n.OtherPoison(), excerpt(n.poisonError)).Newest = n.newestPoison
		held = ""
	}
	if n.Overdue > 0 {
		r.fail(AlertOverdue, "is still running "+base.Counted(n.Overdue, "message")+" after the timeout", "")
		r.alert(AlertOverdue, "%d still running after the timeout", n.Overdue)
	}
	if n.Retries > 0 {
		r.warn("retrying", "has "+base.Counted(n.Retries, "failed message")+" to try again"+held, n.retryError)
		held = ""
	}
	if n.Postponed > 0 {
		r.warn("postponed", "has postponed "+base.Counted(n.Postponed, "message")+held, n.waitError)
	}
	if pause != nil {
		r.ofPause(*pause)
	}
	if n.lag <= r.lag {
		return
	}
	waited := n.lag.Round(time.Second).String()
	if f := r.alert(AlertLag, "messages have waited %s%s", waited, ifPaused(pause != nil)); n.Postponed > 0 {
		f.Summary += fmt.Sprintf("; %d postponed, and the most common error: %s", n.Postponed, excerpt(n.waitError))
	}
	if pause == nil {
		r.warn(string(AlertLag), "is behind: its oldest message has waited "+waited+why, "")
	}
}

// ofBroker is the only sign of a consumer that runs, and gets neither messages nor an error from its broker.
// A broker does not say how old its messages are, so this goes by the handler's recent pace.
func (r *review) ofBroker(h HandlerStatus) {
	switch {
	case h.lag > r.lag: // that has been said
	case h.Broker == nil && h.Transport != tables.TransportLocal && r.BrokerError != "":
		r.alert(AlertLag, "").Unknown = true
	case h.Broker != nil && h.handled < *h.Broker:
		r.alert(AlertLag, "%d waiting in the broker, more than it handled in %s%s", *h.Broker, r.lag, ifPaused(h.Paused)).After = r.lag
		pace := fmt.Sprintf("has handled %s in the last %s", humanize.Comma(h.handled), r.lag)
		if !h.recorded {
			pace = "keeps no inbox, so its pace is not known"
		}
		if !h.Paused { // a pause has a line already
			r.warn("broker_backlog", "has "+base.Counted(*h.Broker, "message")+" in the broker, and "+pace, "")
		}
	}
}

func (r *review) ofPause(pause handlers.Pause) {
	r.warn("paused", "is paused, by "+cmp.Or(pause.Actor, "an operator")+" "+r.since(pause.Since), "")
}

func (r *review) since(t time.Time) string {
	return "since " + t.UTC().Format(time.DateTime) + " UTC (" + r.age(t) + ")"
}

func (r *review) age(t time.Time) string { return max(0, r.At.Sub(t)).Round(time.Second).String() }

// excerpt shortens an error for an alert.
func excerpt(text string) string { return envelope.Text(text, 300) }

func ifPaused(paused bool) string {
	if paused {
		return ", and it is paused"
	}
	return ""
}

// AlertKind names a kind of incident.
type AlertKind string

// The kinds.
const (
	AlertPoison       AlertKind = "poison"       // a handler, or the outbox, has open poison
	AlertUnroutable   AlertKind = "unroutable"   // a topic's messages wait for a subscriber
	AlertLag          AlertKind = "lag"          // a handler's messages, or the outbox's, have waited too long
	AlertDegraded     AlertKind = "degraded"     // an instance's direct sends go through the outbox
	AlertUnresolved   AlertKind = "unresolved"   // a topic has prepared messages whose checks have run out
	AlertBreaker      AlertKind = "breaker"      // a handler's breaker is open
	AlertOverdue      AlertKind = "overdue"      // a handler is still running a message after its timeout
	AlertDisconnected AlertKind = "disconnected" // an instance cannot subscribe a handler to the transport
	AlertNoInstance   AlertKind = "no_instance"  // no instance runs the service, its forwarder or a handler
	AlertSchedule     AlertKind = "schedule"     // a schedule is overdue, or cannot make its message
	AlertMissing      AlertKind = "missing"      // a handler misses messages, and healing does not bring them
	AlertRetention    AlertKind = "retention"    // a handler's backlog has used half the time for which the broker or the publisher keeps it
	AlertSagaStuck    AlertKind = "saga_stuck"   // a saga has instances whose undo cannot finish
)
