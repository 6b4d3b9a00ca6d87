package console

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// chart is drawn in a box of 100 by 100, which the page stretches.
type chart struct {
	Title, Unit string
	Series      []series
	Times       []string
	peak        float64
}

type series struct {
	Name, Tone string
	// Last is the newest value.
	Last   string
	values []float64 // NaN where nothing is known
}

func (c *chart) add(at time.Time, values ...float64) {
	c.Times = append(c.Times, at.UTC().Format(time.TimeOnly))
	for i, value := range values {
		c.Series[i].values = append(c.Series[i].values, value)
		if value > c.peak {
			c.peak = value
		}
	}
}

// top is the first round number that the peak fits under, and whose half is round too.
func (c chart) top() float64 {
	for scale := 1.0; ; scale *= 10 {
		for _, n := range []float64{2, 4, 6, 10} {
			if n*scale >= c.peak {
				return n * scale
			}
		}
	}
}

// Scale labels the grid, from the top.
func (c chart) Scale() []string { return []string{figure(c.top()), figure(c.top() / 2), "0"} }

// Ticks labels the time axis.
func (c chart) Ticks() []string {
	return []string{c.Times[0], c.Times[len(c.Times)/2], c.Times[len(c.Times)-1] + " UTC"}
}

// Path returns a series as SVG path data, broken where nothing is known. A filled one goes down to the axis.
func (c chart) Path(s series, filled bool) string {
	var d strings.Builder
	known := func(i int) bool { return i >= 0 && i < len(s.values) && !math.IsNaN(s.values[i]) }
	for i, value := range s.values {
		if !known(i) {
			continue
		}
		x, y := (float64(i)+.5)*100/float64(len(s.values)), 100-value/c.top()*100
		switch {
		case known(i - 1):
		case filled:
			fmt.Fprintf(&d, "M%.2f 100", x)
		default:
			fmt.Fprintf(&d, "M%.2f %.2f", x, y)
		}
		fmt.Fprintf(&d, "L%.2f %.2f", x, y)
		if filled && !known(i+1) {
			d.WriteString("V100Z")
		}
	}
	return d.String()
}

// At returns the value of one step.
func (s series) At(i int) string { return figure(s.values[i]) }

func figure(n float64) string {
	switch {
	case math.IsNaN(n):
		return "–"
	case n >= 10_000:
		return strings.ReplaceAll(humanize.SIWithDigits(n, 1, ""), " ", "")
	case n >= 100:
		return humanize.Comma(int64(math.Round(n)))
	case n >= 1:
		return humanize.FtoaWithDigits(n, 1)
	}
	return humanize.FtoaWithDigits(n, 2)
}
