package router

import "github.com/millrace-go/millrace/internal/yamlconf"

// Rate is a number of events in a second. A config file writes it as 20/s, 100/m or 500/h.
type Rate float64

const (
	minRate = Rate(1.0 / (24 * 3600))
	maxRate = Rate(1e6)
)

// UnmarshalText reads a rate such as 20/s.
func (r *Rate) UnmarshalText(text []byte) error {
	perSecond, err := yamlconf.ParseRate(string(text))
	*r = Rate(perSecond)
	return err
}

// MarshalText writes the rate in the shortest unit that makes it a whole number, or else for an hour.
func (r Rate) MarshalText() ([]byte, error) { return []byte(yamlconf.FormatRate(float64(r))), nil }
