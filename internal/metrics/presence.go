package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/millrace-go/millrace/admin"
)

// presenceGauges say who runs the service, or a part of it.
type presenceGauges struct{ instances, absent *prometheus.Desc }

// runGauges say who is running, and whether the schedules keep time.
type runGauges struct {
	service, forwarder, handler, schedule         presenceGauges
	scheduleLate, scheduleFailing, schedulePaused *prometheus.Desc
}

func newRunGauges(gauge func(name, help string, labels ...string) *prometheus.Desc) runGauges {
	presence := func(prefix string, labels ...string) presenceGauges {
		return presenceGauges{
			gauge(prefix+"instances", "Instances that run it and send heartbeats. Absent if it is not known whether any runs it.", labels...),
			gauge(prefix+"no_instance_seconds", "Time since the last instance stopped or was heard from, or 0 while one runs it.", labels...),
		}
	}
	return runGauges{
		service: presence("millrace_"), forwarder: presence("millrace_outbox_"),
		handler: presence("millrace_handler_", "handler", "topic"), schedule: presence("millrace_schedule_", "schedule"),
		scheduleLate:    gauge("millrace_schedule_late_seconds", "Time since the first tick that is not published was due.", "schedule"),
		scheduleFailing: gauge("millrace_schedule_failing", "Whether the last try made no message.", "schedule"),
		schedulePaused:  gauge("millrace_schedule_paused", "Whether an operator has paused it.", "schedule"),
	}
}

func (g runGauges) collect(status admin.Status, set func(desc *prometheus.Desc, value float64, labels ...string)) {
	presence := func(gauges presenceGauges, p admin.Presence, labels ...string) {
		if p.State == admin.RunUnknown {
			return
		}
		absent := 0.0
		if p.Absent() {
			absent = max(0, status.At.Sub(p.Since).Seconds())
		}
		set(gauges.instances, float64(p.Instances), labels...)
		set(gauges.absent, absent, labels...)
	}
	presence(g.service, status.Presence)
	presence(g.forwarder, status.Forwarder)
	for _, h := range status.Handlers {
		if h.Subscribed { // a handler that was removed can stay in the status for its poison
			presence(g.handler, h.Presence, h.Handler, h.Topic)
		}
	}
	for _, s := range status.Cron {
		presence(g.schedule, s.Presence, s.Name)
		set(g.scheduleLate, max(0, status.At.Sub(s.NextTick).Seconds()), s.Name)
		set(g.scheduleFailing, oneIf(s.Error != ""), s.Name)
		set(g.schedulePaused, oneIf(!s.PausedSince.IsZero()), s.Name)
	}
}
