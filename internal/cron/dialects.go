package cron

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// People bring expressions from Unix cron, Spring and Quartz. This file refuses those that the three read differently.

// The words that may stand before the day of the week, to say how it combines with the day of the month.
const both, either = "and", "or"

// The places of the last fields, counted from the end.
const dayOfMonth, month, dayOfWeek = 3, 2, 1

// words is an expression without its zone, split into fields.
type words struct {
	fields []string
	joint  string // both, either or ""
}

func split(text string) words {
	fields := strings.Fields(text)
	if i := len(fields) - 2; i > 0 && (strings.EqualFold(fields[i], both) || strings.EqualFold(fields[i], either)) {
		joint := strings.ToLower(fields[i])
		return words{slices.Delete(fields, i, i+1), joint}
	}
	return words{fields: fields}
}

func (w words) get(place int) string { return w.fields[len(w.fields)-place] }

// spell writes the expression with another joint and another day of the week.
func (w words) spell(joint, weekdays string) string {
	return strings.Join(strings.Fields(strings.Join(w.fields[:len(w.fields)-1], " ")+" "+joint+" "+weekdays), " ")
}

var (
	everyDay     = regexp.MustCompile(`^[*?](/1)?$`)
	nameWithStep = regexp.MustCompile(`[A-Za-z]/`)
	// The parser takes these, and drops a part of them.
	sloppy   = regexp.MustCompile(`[*?][-,]|,[*?](,|$)|^,|,,|,$`)
	dayNames = strings.Fields("SUN MON TUE WED THU FRI SAT")
)

// unambiguous takes an expression that parses. Its error shows how to write each meaning, after the zone.
func (w words) unambiguous(zone string) error {
	if len(w.fields) < 5 { // such as @daily
		return nil
	}
	choose := func(problem string, spellings ...string) error { // each is followed by its meaning
		var ways []string
		for way := range slices.Chunk(spellings, 2) {
			ways = append(ways, fmt.Sprintf("%q for %s", zone+way[0], way[1]))
		}
		return fmt.Errorf("%s: write %s", problem, strings.Join(ways, ", or "))
	}
	weekdays := w.get(dayOfWeek)
	namesBoth := !everyDay.MatchString(w.get(dayOfMonth)) && !everyDay.MatchString(weekdays)
	unix, spring, quartz := weekdayNames(weekdays, 0, 0), weekdayNames(weekdays, 0, 1), weekdayNames(weekdays, 1, 1)
	// Five plain fields can only be Unix cron, and Quartz has no day 0.
	mayBeQuartz := quartz != "" && (len(w.fields) == 6 || w.get(dayOfMonth) == "?" || strings.Contains(weekdays, "#"))

	switch {
	case slices.ContainsFunc(w.fields, sloppy.MatchString):
		return errors.New("a * or ? must stand alone or before a step, and a comma between two values")
	case strings.Contains(w.get(month)+strings.Join(w.fields[:len(w.fields)-dayOfMonth], ""), "?"):
		return errors.New("? can only stand for a day: write *. With six fields the first is the second, and there is no field for the year")
	case nameWithStep.MatchString(w.get(month)):
		return errors.New("a step after the name of a month counts in Spring, and Quartz ignores it: write numbers, such as 2/3, or list the months")
	case w.joint != "" && !namesBoth:
		return fmt.Errorf("%q needs both a day of the month and a day of the week: remove it", w.joint)
	case w.joint == "" && namesBoth:
		return choose("it names days of the month and days of the week, which Spring and Unix cron combine differently",
			w.spell(both, unix), "the days that match both", w.spell(either, unix), "the days that match either")
	case strings.Contains(weekdays, "/") && !everyDay.MatchString(weekdays):
		ways := []string{w.spell(w.joint, unix), "a week that starts on Sunday"}
		if spring != unix {
			ways = append(ways, w.spell(w.joint, spring), "one that starts on Monday, as in Spring")
		}
		if mayBeQuartz && quartz != unix {
			ways = append(ways, w.spell(w.joint, quartz), "Quartz's numbers, where 1 is Sunday")
		}
		return choose("Unix cron, Spring and Quartz count a step through the week differently", ways...)
	case mayBeQuartz && quartz != unix:
		return choose("day 1 of the week is Monday in Unix cron and Spring, but Sunday in Quartz",
			w.spell(w.joint, unix), "Spring's meaning", w.spell(w.joint, quartz), "Quartz's")
	}
	return nil
}

// weekdayNames writes a valid field of weekdays with names and without steps. In a dialect, sunday is the
// first number of Sunday, and star is the number at which * begins. It returns "" if the dialect has no such day.
func weekdayNames(field string, sunday, star int) string {
	if everyDay.MatchString(field) {
		return field
	}
	var items []string
	for item := range strings.SplitSeq(strings.ToUpper(field), ",") {
		item, nth, hasNth := strings.Cut(item, "#")
		item, step, hasStep := strings.Cut(item, "/")
		if item == "*" || item == "?" {
			item = strconv.Itoa(star) + "-7"
		} else if hasStep && !strings.Contains(item, "-") {
			item += "-7"
		}
		var days []int // a day, or the ends of a range, counted from Sunday
		for end := range strings.SplitSeq(item, "-") {
			day, err := strconv.Atoi(end)
			if day -= sunday; err != nil {
				day = slices.Index(dayNames, end)
			}
			if day < 0 {
				return ""
			}
			days = append(days, day)
		}
		first, last := days[0], days[len(days)-1]
		if last < first {
			last += 7
		}
		switch every, _ := strconv.Atoi(step); {
		case hasNth:
			items = append(items, dayNames[first%7]+"#"+nth)
		case hasStep:
			for day := first; day <= last && day < first+7; day += every {
				items = append(items, dayNames[day%7])
			}
		case last-first >= 6:
			items = append(items, "SUN-SAT")
		case last > first:
			items = append(items, dayNames[first%7]+"-"+dayNames[last%7])
		default:
			items = append(items, dayNames[first%7])
		}
	}
	return strings.Join(items, ",")
}
