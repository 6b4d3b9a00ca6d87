//go:build unix

package main

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"
)

type report struct {
	storms       []*stormLine
	recoveries   []*recoveryLine
	failovers    []*failoverLine
	containments []*containmentLine
	errs         []*error // one for each scenario
}

type stormLine struct {
	storm
	outcome
}

type recoveryLine struct {
	setting
	recovery
}

type failoverLine struct {
	name      string
	underLoad bool
	took      time.Duration
}

type containmentLine struct {
	setting
	progress
}

func (r *report) print(out io.Writer) {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	defer w.Flush()
	if len(r.storms) > 0 {
		fmt.Fprintln(w, "\nScenario\tMessages\tEffects\tFaults\tLost\tDoubled\tRolled back\tOut of order\tPoisoned\tTime")
		var messages, effects, faults int
		for _, s := range r.storms {
			fmt.Fprintf(w, "%s\t%d\t%d\t%d\t%d\t%d\t%d\t%d\t%d\t%v\n",
				s.storm, s.Messages, s.Effects, s.faults, s.Lost, s.Doubled, s.RolledBack, s.OutOfOrder, s.Poisoned, s.took.Round(time.Second))
			messages, effects, faults = messages+s.Messages, effects+s.Effects, faults+s.faults
		}
		fmt.Fprintf(w, "Total\t%d\t%d\t%d\n", messages, effects, faults)
		fmt.Fprintln(w, "\nSagas\tCompleted\tUndone\tHalf done")
		for _, s := range r.storms {
			fmt.Fprintf(w, "%s\t%d\t%d\t%d\n", s.storm, s.Completed, s.Undone, s.HalfDone)
		}
	}
	if len(r.recoveries) > 0 {
		fmt.Fprintln(w, "\nCaught up after\tDatabase's return\tBroker's return\tPeer's death")
	}
	for _, line := range r.recoveries {
		cells := []string{line.String()}
		for _, lost := range []target{onDatabase, onBroker, onService} {
			cell := "-"
			if took, ok := line.recovery[lost]; ok {
				cell = fmt.Sprintf("%.1fs", took.Seconds())
			}
			cells = append(cells, cell)
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	if len(r.failovers) > 0 {
		fmt.Fprintln(w, "\nPostgreSQL failover\tCaught up after")
	}
	for _, line := range r.failovers {
		fmt.Fprintf(w, "%s\t%.1fs\n", line.name, line.took.Seconds())
	}
	if len(r.containments) > 0 {
		fmt.Fprintln(w, "\nUnder trouble\tLongest unrelated wait\tOther orders done\tHeld orders done after")
	}
	for _, line := range r.containments {
		fmt.Fprintf(w, "%s\t%.1fs\t%.0f%%\t%.1fs\n", line.setting, line.longestWait.Seconds(), 100*line.kept, line.held.Seconds())
	}
}

func (r *report) failure() (err error) {
	if len(r.errs) == 0 {
		return errors.New("no scenario matches the pattern")
	}
	for _, failure := range r.errs {
		err = errors.Join(err, *failure)
	}
	for _, s := range r.storms {
		for _, example := range s.Examples {
			err = errors.Join(err, fmt.Errorf("%s: %s", s.storm, example))
		}
	}
	for _, line := range r.recoveries {
		for lost, took := range line.recovery {
			if took > recoveryLimit {
				err = errors.Join(err, fmt.Errorf("%s: recovery from losing the %s took %v, which is more than %v", line.setting, lost, took, recoveryLimit))
			}
		}
	}
	return err
}
