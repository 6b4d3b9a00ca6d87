package console

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/poison"
)

// story is a message's log, laid out in time.
type story struct {
	admin.Log
	Tracks []track
	Events []event
	Length string

	start, end time.Time
}

// track is the part of a story that is the outbox's, or one handler's.
type track struct {
	admin.Outcome
	Name string
	// Open is the poison entry of this service that can be replayed, if any.
	Open   int64
	Events []event
	from   time.Time
}

type event struct {
	At                           time.Time
	Who, What, Tone, Text, Stack string
	Entry                        int64 // of this service's poison
}

func (v *visit) message() (page, error) {
	logs, err := v.admin.Trace(v.ctx, v.get("id"))
	stories := base.Convert(logs, func(log admin.Log) story { return tell(log, v.admin.Service()) })
	return page{template: "message", Title: "Message " + visible(v.get("id")), Data: stories}, err
}

func tell(log admin.Log, service string) story {
	s := story{Log: log}
	out := track{Name: "Outbox", Outcome: admin.Outcome{State: admin.Sent, Note: log.Note, BlockedBy: log.BlockedBy, Paused: log.Paused}}
	if log.SentAt.IsZero() {
		out.State = log.State
	}
	out.add(event{At: log.PreparedAt, What: "prepared", Tone: "info"})
	out.add(event{At: log.CommittedAt, What: "committed", Tone: "info"})
	out.failures(log.Failures, cmp.Or(log.Service, service) == service)
	if log.State == admin.Prepared {
		out.add(event{At: log.DueAt, What: "next check"})
	} else {
		out.add(event{At: log.DueAt, What: "due"})
	}
	out.add(event{At: log.SentAt, What: "sent and confirmed", Tone: "info"})
	if len(out.Events) > 0 || len(log.Handlers) == 0 {
		s.Tracks = append(s.Tracks, out)
	}
	for _, h := range log.Handlers {
		l := track{Name: h.Name(service), Outcome: h, from: log.SentAt}
		l.failures(h.Failures, h.Service == service)
		if h.State == admin.Consumed || h.State == admin.Cancelled {
			l.add(event{At: h.At, What: string(h.State), Tone: tones[string(h.State)]})
		}
		if h.Run != nil {
			l.add(event{At: h.Run.StartedAt, What: "began to run", Tone: "info"})
			l.add(event{At: h.Run.ReportedAt, What: "reported progress", Tone: "info", Text: h.Run.Progress()})
		}
		l.add(event{At: h.NextAt, What: "next attempt"})
		s.Tracks = append(s.Tracks, l)
	}
	for _, l := range s.Tracks {
		s.Events = append(s.Events, l.Events...)
	}
	for _, a := range log.Actions {
		s.Events = append(s.Events, event{At: a.At, Who: a.Actor, What: a.Words()})
	}
	slices.SortStableFunc(s.Events, func(a, b event) int { return a.At.Compare(b.At) })
	if len(s.Events) > 0 {
		s.start, s.end = s.Events[0].At, s.Events[len(s.Events)-1].At
		s.Length = length(s.end.Sub(s.start))
	}
	return s
}

func (l *track) add(e event) {
	if e.Who = l.Name; !e.At.IsZero() {
		l.Events = append(l.Events, e)
	}
}

func (l *track) failures(f admin.Failures, ours bool) {
	for _, a := range f.Attempts {
		l.add(event{At: a.At, What: fmt.Sprintf("attempt %d failed", a.Number), Tone: "warn", Text: a.Error, Stack: a.Stack})
	}
	for _, p := range f.Poison {
		e := event{At: p.At, What: "became poison", Tone: "bad"}
		if len(f.Attempts) == 0 {
			e.Text = p.Error
		}
		if ours {
			e.Entry = p.ID
		}
		if l.add(e); p.Reason == poison.Unresolved { // it is decided, and not replayed or discarded
			continue
		}
		if l.add(event{At: p.ResolvedAt, What: string(p.State)}); p.State == poison.Open {
			l.Open = e.Entry
		}
	}
}

// Since says how long after the story's start a moment is.
func (s story) Since(t time.Time) string { return "+" + length(t.Sub(s.start)) }

// X places a moment along a track.
func (s story) X(t time.Time) string {
	return fmt.Sprintf("%.2f%%", 100*t.Sub(s.start).Seconds()/max(s.end.Sub(s.start), time.Microsecond).Seconds())
}

// Extent returns the track's first and last moments, or nothing if it has none.
func (l track) Extent() []time.Time {
	if len(l.Events) == 0 {
		return nil
	}
	times := []time.Time{cmp.Or(l.from, l.Events[0].At)}
	for _, e := range l.Events {
		times = append(times, e.At)
	}
	return []time.Time{slices.MinFunc(times, time.Time.Compare), slices.MaxFunc(times, time.Time.Compare)}
}
