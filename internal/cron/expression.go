// Package cron finds the ticks of a cron expression, and publishes each of them once over all instances.
package cron

import (
	"errors"
	"fmt"
	"strings"
	"time"

	gocron "github.com/netresearch/go-cron"
)

// searchYears is longer than the wait for the rarest date, which is a fifth Monday of February.
const searchYears = 50

var parser = gocron.MustNewParser(gocron.SecondOptional | gocron.Minute | gocron.Hour | gocron.Dom | gocron.Month | gocron.Dow |
	gocron.Descriptor | gocron.Extended).WithMaxSearchYears(searchYears)

// Expression is a parsed cron expression.
type Expression struct {
	zone *time.Location
	// fields matches readings of a wall clock, written as UTC. The parser never sees the zone, because
	// it would fire twice in a repeated hour.
	fields *gocron.SpecSchedule
	every  time.Duration // replaces fields
}

// Parse reads an expression, and refuses one that has another meaning in another dialect.
// Without CRON_TZ= its zone is UTC, so that all instances agree.
func Parse(text string) (Expression, error) {
	e, err := ParseStored(text)
	if err != nil {
		return e, err
	}
	zone, rest := "", strings.Join(strings.Fields(text), " ")
	if name, fields := SplitZone(text); fields != rest {
		zone, rest = "CRON_TZ="+name+" ", fields
	}
	return e, explain(text, split(rest).unambiguous(zone))
}

// ParseStored reads the expression of a stored schedule. One that [Parse] refuses keeps the meaning that it was stored with.
func ParseStored(text string) (Expression, error) {
	e, err := parse(text)
	return e, explain(text, err)
}

func explain(text string, err error) error {
	if err != nil {
		return fmt.Errorf("cron expression %.200q: %w", text, err)
	}
	return nil
}

func parse(text string) (e Expression, err error) {
	if e.zone, text, err = cutZone(text); err != nil {
		return e, err
	}
	if interval, ok := strings.CutPrefix(text, "@every "); ok {
		if e.every, err = time.ParseDuration(interval); err != nil || e.every < time.Second || e.every%time.Second != 0 {
			return e, errors.New("@every needs a whole number of seconds, such as 90s or 1h30m")
		}
		return e, nil
	}
	words := split(text)
	parsed, err := parser.Parse("CRON_TZ=UTC " + strings.Join(words.fields, " "))
	if err != nil {
		return e, err
	}
	if e.fields, _ = parsed.(*gocron.SpecSchedule); e.fields != nil {
		e.fields.DowOrDom = words.joint != both
	}
	if e.fields == nil || e.Next(time.Now()).IsZero() {
		return e, errors.New("it never fires, because no date matches it")
	}
	return e, nil
}

// SplitZone returns the name of an expression's zone, and the rest of it. It needs no zone files.
func SplitZone(text string) (name, rest string) {
	text = strings.Join(strings.Fields(text), " ")
	first, rest, _ := strings.Cut(text, " ")
	key, name, _ := strings.Cut(first, "=")
	if key != "CRON_TZ" && key != "TZ" {
		return "UTC", text
	}
	return name, rest
}

func cutZone(text string) (zone *time.Location, rest string, err error) {
	name, rest := SplitZone(text)
	switch {
	case rest == "":
		return nil, "", errors.New(`it has no fields: "0 2 * * *" means 02:00 on every day`)
	case name == "" || name == "Local":
		return nil, "", errors.New("name a time zone such as Asia/Shanghai, because the local one can differ between instances")
	}
	if zone, err = time.LoadLocation(name); err != nil {
		return nil, "", fmt.Errorf("%w: use a name such as Asia/Shanghai, and import time/tzdata if the machine has no zone files", err)
	}
	return zone, rest, nil
}

// Next returns the first tick after t, or the zero time if there is none.
//
// When the clocks change, an expression that matches every hour follows real time. Any other fires only
// in the first pass of a repeated time, and at the moment of the change for the times that are skipped.
func (e Expression) Next(t time.Time) time.Time {
	if seconds := int64(e.every / time.Second); seconds > 0 {
		return time.Unix((t.Unix()/seconds+1)*seconds, 0)
	}
	const allHours = 1<<24 - 1
	namesHours := e.fields.Hour&allHours != allHours

	// Each round searches one period in which the zone's offset stays the same.
	for inside := t; ; {
		start, end := inside.In(e.zone).ZoneBounds()
		if !end.IsZero() && !end.After(inside) { // ZoneBounds ends a leap year one day early
			end = inside.Add(time.Hour)
		}
		if repeatedUntil := start.Add(-e.jump(start)); namesHours && repeatedUntil.After(start) && repeatedUntil.After(t) {
			t = repeatedUntil.Add(-1)
		}
		offset := e.offset(inside)
		wall := e.fields.Next(t.UTC().Add(offset))
		if wall.IsZero() {
			return wall
		}
		switch tick := wall.Add(-offset); {
		case end.IsZero() || tick.Before(end):
			return tick
		case namesHours && tick.Before(end.Add(e.jump(end))):
			return end
		}
		inside, t = end, end.Add(-1)
	}
}

func (e Expression) offset(t time.Time) time.Duration {
	_, seconds := t.In(e.zone).Zone()
	return time.Duration(seconds) * time.Second
}

// jump returns how far the clocks go forward at t.
func (e Expression) jump(t time.Time) time.Duration { return e.offset(t) - e.offset(t.Add(-1)) }

// latest returns the last tick up to now, given one such tick. It bisects, because there may be millions between them.
func (e Expression) latest(tick, now time.Time) time.Time {
	for limit := now; !e.Next(tick).After(now); {
		middle := tick.Add(limit.Sub(tick) / 2)
		if next := e.Next(middle); next.After(now) {
			limit = middle
		} else {
			tick = next
		}
	}
	return tick
}
