package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/dustin/go-humanize"
)

// row is the work, our figure, the other figure, the result, the target and whether that is met.
type row [6]string

// The verdicts of a row.
const (
	met    = "met"
	missed = "**missed**"
	failed = "**failed**"
)

// checked fails the row if Millrace lost, doubled or reordered a message, however fast it was, or if a trial did not finish.
func (r row) checked(ours result, others ...result) row {
	switch {
	case ours.Broken || slices.ContainsFunc(others, isBroken):
		return row{r[0], "", "", "a trial did not finish", r[4], failed}
	case ours.Faults > 0:
		r[5] = failed
	}
	return r
}

// aim gives the row its target. A target of 0 only reports.
func (r row) aim(sign string, target float64, reached bool) row {
	if target > 0 {
		r[4], r[5] = fmt.Sprintf("%s %g ×", sign, target), metOrMissed(reached)
	}
	return r
}

// atLeast compares two rates. Here and below, a near miss must not round to its target.
func atLeast(target float64, work string, ours, other result, name string) row {
	ratio := ours.Value / other.Value
	return row{work, perSecond(ours), name + " " + perSecond(other), fmt.Sprintf("%.2f ×", math.Floor(ratio*100)/100)}.
		aim("≥", target, ratio >= target).checked(ours, other)
}

// besideFastestStock takes the results of all the stocks, in their order.
func besideFastestStock(target float64, work string, ours result, theirs []result) row {
	fastest := slices.MaxFunc(theirs, func(a, b result) int { return cmp.Compare(a.Value, b.Value) })
	return atLeast(target, work, ours, fastest, stocks[slices.Index(theirs, fastest)].name).checked(ours, theirs...)
}

// atMost compares two latencies.
func atMost(target float64, work string, ours, other result, name string) row {
	ratio := ours.Value / other.Value
	return row{work, millis(ours), name + " " + millis(other), fmt.Sprintf("%.1f × as long", math.Ceil(ratio*10)/10)}.
		aim("≤", target, ratio <= target).checked(ours, other)
}

func cpuAtMost(target float64, work string, ours, other result, name string) row {
	ratio := ours.CPU / other.CPU
	return row{work, fmt.Sprintf("%.0f µs", ours.CPU), fmt.Sprintf("%s %.0f µs", name, other.CPU), fmt.Sprintf("%.2f ×", math.Ceil(ratio*100)/100)}.
		aim("≤", target, ratio <= target).checked(ours, other)
}

func quicker(times float64, work string, ours, stock float64) row {
	return row{
		work, fmt.Sprintf("%.1f ms", ours), fmt.Sprintf("stock %.0f ms", stock),
		fmt.Sprintf("1/%.0f", math.Floor(stock/ours)), fmt.Sprintf("≤ 1/%g", times), metOrMissed(ours*times <= stock),
	}
}

// unhurt compares the rate among many rows with the rate among none. The tail is the peak memory.
func unhurt(work string, crowd, alone result) row {
	r := atLeast(0.7, work, crowd, alone, "without them")
	r[1], r[4] = fmt.Sprintf("%s, %.0f MiB", r[1], crowd.Tail), r[4]+", < 150 MiB"
	if crowd.Tail >= 150 {
		r[5] = missed
	}
	return r.checked(crowd).checked(alone)
}

func perSecond(r result) string { return humanize.Comma(int64(r.Value)) + "/s" + faults(r) }

func millis(r result) string { return fmt.Sprintf("%.1f ms%s", r.Value, faults(r)) }

func faults(r result) string {
	if r.Faults == 0 {
		return ""
	}
	return fmt.Sprintf(" (%d of %s lost, doubled or out of order)", r.Faults, humanize.Comma(int64(r.Of)))
}

func metOrMissed(reached bool) string {
	if reached {
		return met
	}
	return missed
}
