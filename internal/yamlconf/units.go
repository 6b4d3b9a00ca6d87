package yamlconf

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

const day = 24 * time.Hour

var (
	durationText = regexp.MustCompile(`^(-?)(?:(\d+(?:\.\d+)?) ?d ?)?((?:\d+(?:\.\d+)? ?(?:h|m|s|ms|us|µs|ns) ?)*)$`)
	// Stricter than humanize, which reads 1,5MB as 15MB and 4.000 as 4 bytes.
	sizeText  = regexp.MustCompile(`^(?i:\d+( ?B)?|\d+(\.\d+)? ?[KMG]i?B)$`)
	sizeUnits = []struct {
		name  string
		bytes int
	}{{"GiB", 1 << 30}, {"GB", 1e9}, {"MiB", 1 << 20}, {"MB", 1e6}, {"KiB", 1 << 10}, {"KB", 1e3}, {"B", 1}}
)

// ParseDuration reads Go's notation with days in front, as in 1d12h.
func ParseDuration(text string) (time.Duration, error) {
	if decimal.MatchString(text) {
		return 0, errors.New("has no unit: add ms, s, m, h or d, as in 30s")
	}
	parts := durationText.FindStringSubmatch(text)
	if parts == nil || parts[2]+parts[3] == "" {
		return 0, errors.New("must be a duration in ms, s, m, h or d, such as 90s or 1d12h")
	}
	daysAsHours, daysErr := time.ParseDuration(cmp.Or(parts[2], "0") + "h")
	rest, restErr := time.ParseDuration(cmp.Or(strings.ReplaceAll(parts[3], " ", ""), "0s"))
	if daysErr != nil || restErr != nil || daysAsHours > (math.MaxInt64-rest)/24 {
		return 0, errors.New("is too long: stay under 290 years")
	}
	if parts[1] == "-" {
		return -24*daysAsHours - rest, nil
	}
	return 24*daysAsHours + rest, nil
}

// FormatDuration writes d as a config file would, as in 1d12h.
func FormatDuration(d time.Duration) string {
	if d <= 0 {
		return d.String()
	}
	var text strings.Builder
	for i, unit := range []time.Duration{day, time.Hour, time.Minute} {
		if d >= unit {
			fmt.Fprintf(&text, "%d%c", d/unit, "dhm"[i])
			d %= unit
		}
	}
	if d > 0 {
		text.WriteString(d.String())
	}
	return text.String()
}

// ParseSize reads a number of bytes with an optional unit: KB is 1000 and KiB is 1024.
func ParseSize(text string) (int, error) {
	if !sizeText.MatchString(text) {
		return 0, errors.New("must be a size in B, KB, KiB, MB, MiB, GB or GiB, such as 4MiB")
	}
	size, err := humanize.ParseBytes(text)
	if err != nil || size > math.MaxInt {
		return 0, errors.New("is too large: use a size that fits in memory")
	}
	return int(size), nil
}

// FormatSize writes bytes in the largest unit that divides it.
func FormatSize(bytes int) string {
	for _, unit := range sizeUnits {
		if bytes > 0 && bytes%unit.bytes == 0 {
			return strconv.Itoa(bytes/unit.bytes) + unit.name
		}
	}
	return strconv.Itoa(bytes)
}

var (
	rateText     = regexp.MustCompile(`^(?i)(\d+(?:\.\d+)?) ?/ ?(s|sec|second|m|min|minute|h|hour)$`)
	rateUnits    = "smh"
	secondsInOne = [...]float64{1, 60, 3600}
)

// ParseRate reads a rate such as 20/s, and returns the events in one second.
func ParseRate(text string) (float64, error) {
	parts := rateText.FindStringSubmatch(text)
	if parts == nil {
		return 0, errors.New("must be a number for each second, minute or hour, such as 20/s, 100/m or 500/h")
	}
	count, _ := strconv.ParseFloat(parts[1], 64) // too many digits give infinity, which the check of its range refuses
	return count / secondsInOne[strings.Index(rateUnits, strings.ToLower(parts[2][:1]))], nil
}

// FormatRate uses the shortest unit that gives a whole number, or else an hour.
func FormatRate(perSecond float64) (text string) {
	for i, seconds := range secondsInOne {
		count := math.Round(perSecond*seconds*1e9) / 1e9
		if text = strconv.FormatFloat(count, 'f', -1, 64) + "/" + rateUnits[i:i+1]; count == math.Trunc(count) {
			break
		}
	}
	return text
}
