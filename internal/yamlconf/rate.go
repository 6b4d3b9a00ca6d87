package yamlconf

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
)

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
