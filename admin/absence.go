package admin

import (
	"time"

	"github.com/millrace-go/millrace/internal/envelope"
)

// ofPresence says who is not running. If that is the whole service, it does not repeat it for each part.
func (c *concerns) ofPresence(s Status) {
	if c.about = (Concern{Subject: "Service " + s.Service}); s.Presence.State != RunRunning {
		c.ofAbsence(s.Presence, "has no running instance")
		return
	}
	// A service on a stock router may have no use for its outbox.
	if c.about = (Concern{Subject: "The outbox"}); s.Forwarder.Absent() || s.Outbox.Backlog+s.Outbox.Scheduled > 0 {
		c.ofAbsence(s.Forwarder, "has no running forwarder")
	}
	for _, h := range s.Handlers {
		if c.about = (Concern{Subject: h.Handler, Handler: h.Handler}); h.expectsInstance() {
			c.ofAbsence(h.Presence, "has no running instance")
		}
	}
}

// expectsInstance is false for a handler that was removed and has left only poison.
func (h HandlerStatus) expectsInstance() bool { return h.Subscribed || h.Backlog+h.Retries > 0 }

func (c *concerns) ofAbsence(p Presence, text string) {
	switch {
	case p.Absent():
		c.fail(AlertNoInstance, text+" "+p.explain(c.now), "")
	case p.State == RunRunning:
	default:
		c.warn("no_heartbeat", "may not be running: no instance has ever reported it", "")
	}
}

// explain ends a sentence which says that nobody is running.
func (p Presence) explain(now time.Time) string {
	since := "since " + p.Since.UTC().Format(time.DateTime) + " UTC (" + max(0, now.Sub(p.Since)).Round(time.Second).String() + ")"
	if p.State == RunSilent {
		return since + ": the last one has died, is frozen, or cannot write to the database"
	}
	return since + ", when the last one stopped"
}

func (c *concerns) ofSchedules(schedules []CronSchedule) {
	for _, s := range schedules {
		c.about = Concern{Subject: "Schedule " + s.Name, Schedule: s.Name}
		switch trouble := s.trouble(c.now); {
		case trouble != "":
			c.fail(AlertSchedule, trouble, s.Error)
		case !s.PausedSince.IsZero():
			c.ofPause(Pause{Actor: s.PausedBy, Since: s.PausedSince})
		case s.Presence.Absent():
			c.warn(string(AlertNoInstance), "has no running instance "+s.Presence.explain(c.now), "")
		}
	}
}

// trouble says why the schedule needs an operator now, or is empty.
func (s CronSchedule) trouble(now time.Time) string {
	overdue := "is overdue by " + now.Sub(s.NextTick).Round(time.Second).String()
	switch {
	case s.Overdue && s.Presence.State != RunRunning:
		return overdue + ", and no instance runs it: start one, or use `millrace cron remove` if the schedule is no longer wanted"
	case s.Error != "":
		return "could not make its message"
	case s.Overdue:
		return overdue + ", although an instance runs it: its value function may not have returned"
	}
	return ""
}

// absences are announced only after Lag, so that a restart is no incident.
func (w *watcher) absences(s Status) (found []finding) {
	check := func(subject string, p Presence) {
		if p.State == RunRunning {
			return
		}
		found = append(found, finding{
			kind: AlertNoInstance, subject: subject, summary: "no instance is running " + p.explain(s.At), after: w.Lag,
			unknown: !p.Absent() || subject != "service" && s.Presence.Absent(), // one alert is enough for the whole service
		})
	}
	check("service", s.Presence)
	check("outbox", s.Forwarder)
	for _, h := range s.Handlers {
		if h.expectsInstance() {
			check("handler "+h.Handler, h.Presence)
		}
	}
	return found
}

func scheduleFindings(s Status) (found []finding) {
	for _, schedule := range s.Cron {
		summary := schedule.trouble(s.At)
		if summary == "" {
			continue
		}
		if schedule.Error != "" {
			summary += "; the last error: " + envelope.Text(schedule.Error, 300)
		}
		found = append(found, finding{kind: AlertSchedule, subject: "schedule " + schedule.Name, summary: "it " + summary})
	}
	return found
}
