package router

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// Rate is a number of events in a second. A config file writes it as 20/s, 100/m or 500/h.
type Rate float64

const (
	minRate = Rate(1.0 / (24 * 3600))
	maxRate = Rate(1e6)
)

var (
	rateText     = regexp.MustCompile(`^(?i)(\d+(?:\.\d+)?) ?/ ?(s|sec|second|m|min|minute|h|hour)$`)
	rateUnits    = "smh"
	secondsInOne = [...]float64{1, 60, 3600}
)

// UnmarshalText reads a rate such as 20/s.
func (r *Rate) UnmarshalText(text []byte) error {
	parts := rateText.FindStringSubmatch(string(text))
	if parts == nil {
		return errors.New("must be a number for each second, minute or hour, such as 20/s, 100/m or 500/h")
	}
	count, _ := strconv.ParseFloat(parts[1], 64) // too many digits give infinity, which the check of its range refuses
	*r = Rate(count / secondsInOne[strings.Index(rateUnits, strings.ToLower(parts[2][:1]))])
	return nil
}

// MarshalText writes the rate in the shortest unit that makes it a whole number, or else for an hour.
func (r Rate) MarshalText() (text []byte, err error) {
	for i, seconds := range secondsInOne {
		count := math.Round(float64(r)*seconds*1e9) / 1e9
		if text = append(strconv.AppendFloat(nil, count, 'f', -1, 64), '/', rateUnits[i]); count == math.Trunc(count) {
			break
		}
	}
	return text, nil
}
