package console

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/cron"
)

// schedule is a schedule, ready to show.
type schedule struct {
	admin.CronSchedule
	Service, Zone, Fields string
	// Due says that a tick has come and is not published.
	Due      bool
	Concerns []admin.Concern
}

func scheduleIn(status admin.Status, c admin.CronSchedule) schedule {
	s := schedule{CronSchedule: c, Service: status.Service, Due: !c.NextTick.After(status.At)}
	s.Zone, s.Fields = cron.SplitZone(c.Expression)
	s.Concerns = slices.DeleteFunc(slices.Clone(status.Concerns), func(one admin.Concern) bool { return one.Schedule != c.Name })
	return s
}

// Paused reports whether an operator has paused the schedule.
func (s schedule) Paused() bool { return !s.PausedSince.IsZero() }

// InZone writes a tick in the expression's zone, or in UTC if this machine does not know that zone.
func (s schedule) InZone(tick time.Time) string {
	zone, _ := time.LoadLocation(s.Zone)
	return tick.In(cmp.Or(zone, time.UTC)).Format("2006-01-02 15:04:05Z07:00")
}

// Message returns the page of a tick's message.
func (s schedule) Message(tick time.Time) string {
	return link("message", nil, "id", cron.MessageID(s.Service, s.Name, tick))
}

type scheduleList struct {
	Presence  admin.Presence
	Schedules []schedule
}

func (v *visit) schedules() (page, error) {
	status, err := v.admin.Status(v.ctx)
	list := scheduleList{Presence: status.Presence}
	for _, c := range status.Cron {
		list.Schedules = append(list.Schedules, scheduleIn(status, c))
	}
	return page{template: "schedules", Title: "Cron schedules", Data: list}, err
}

// allows reports whether the action can be done to the schedule as it is now.
func (s schedule) allows(do string) bool {
	running := s.Presence.State == admin.RunRunning
	return map[string]bool{
		"skip-schedule": s.Due, "remove-schedule": !running, "fire-schedule": running && s.FiredTick.IsZero(), "resume-schedule": s.Paused(),
	}[do]
}

// fireTick takes "now" from the confirmation. So a form that is sent twice names one tick, and handlers drop the copy.
func fireTick(a *admin.Admin, v *visit) error {
	text := cmp.Or(strings.TrimSpace(v.get("tick")), v.get("now"))
	tick, err := time.Parse(time.RFC3339, strings.Replace(text, " ", "T", 1))
	if err != nil {
		return problem{http.StatusBadRequest, fmt.Sprintf("the tick is %.40q: write a time with its offset, such as 2027-03-01 02:00:00+08:00", text)}
	}
	_, err = a.FireCron(v.ctx, v.get("schedule"), tick)
	return err
}

type scheduleQuestion struct {
	confirmation
	Schedule schedule
	// Now is set if the action fires a tick.
	Now time.Time
}

func (v *visit) askAboutSchedule(c confirmation) (page, error) {
	status, err := v.admin.Status(v.ctx)
	if err != nil {
		return page{}, err
	}
	name := v.get("schedule")
	i := slices.IndexFunc(status.Cron, func(s admin.CronSchedule) bool { return s.Name == name })
	if i < 0 {
		return page{}, problem{http.StatusNotFound, fmt.Sprintf("service %s has no schedule %.120q", status.Service, name)}
	}
	q := scheduleQuestion{confirmation: c, Schedule: scheduleIn(status, status.Cron[i])}
	if !q.Schedule.allows(v.get("do")) {
		return page{}, problem{http.StatusConflict, fmt.Sprintf("too late to %s schedule %s: it has changed, so look at it again", strings.ToLower(c.Verb), name)}
	}
	title := c.Verb + " schedule " + name + "?"
	if v.get("do") == "resume-schedule" && q.Schedule.OnResume != "" {
		q.Effect = "It " + q.Schedule.OnResume + ". If you want none of them, go back and skip them first."
	}
	if q.Verb += " the schedule"; v.get("do") == "fire-schedule" {
		q.Now, q.Target = status.At, link("act", v.r.Form, "now", status.At.UTC().Format(time.RFC3339), "tick", "")
	}
	return page{template: "schedule-confirm", Title: title, Data: q}, nil
}
