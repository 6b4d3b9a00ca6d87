//go:build unix

package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"
)

const (
	// These give about 2,000 messages for each fault.
	soakAccounts, soakReadings = 36, 13
	// minSoak lets the tables fill within the first third of a part.
	minSoak = 3 * (soakHistory + soakInbox + time.Minute)
)

// soaked has one node of each Java broker, because a wipe starts all nodes again. Its two halves need about the same CPU.
var soaked = []setting{
	{"mysql", overLoneRocketMQ}, {"postgres", overNATS}, {"postgres", overSQL},
	{"postgres", overLoneKafka}, {"postgres", overRedis}, {"mysql", overAMQP},
}

// A soak is one part of the long run: storm after storm on the same servers. Its first process is never killed, so that a leak shows.
type soak struct {
	storm
	length  time.Duration
	samples []sample
	// An interrupted part proves nothing, and is not added up.
	interrupted bool
}

func (s *soak) row() string {
	first, last := thirds(s.samples)
	return fmt.Sprintf("%s\t%d\t%d\t%d, %d\t%.1f, %.1f\t%d, %d\t%.0f, %.0f", s.storm.row(), s.Readings, s.Completed+s.Undone,
		first[goroutines], last[goroutines], mib(first[heapBytes]), mib(last[heapBytes]), first[tableRows], last[tableRows], mib(first[tableBytes]), mib(last[tableBytes]))
}

func mib(bytes int) float64 { return float64(bytes) / (1 << 20) }

func (s *soak) play(t tester, seed uint64) {
	began := time.Now()
	defer func() { s.interrupted = t.Context().Err() != nil }()
	w := s.newWorld(t, spec{Seed: seed, Soak: true, Readings: soakReadings})
	defer s.end(w, began)
	// A leak needs three rounds to show.
	for round := uint64(0); s.violations == (violations{}) && (round < 3 || time.Since(began) < s.length); round++ {
		// Purges and wipes are slow to heal, so a round has them once, and every other fault twice.
		again := slices.DeleteFunc(schedule(s.setting, ^(seed+round)), func(step []fault) bool { return step[0].losesMessages() })
		steps := append(schedule(s.setting, seed+round), again...)
		for _, step := range steps {
			spareTheFirst(step)
		}
		s.rage(w, steps)
		s.samples = append(s.samples, w.sample())
		// The judge forgets a round, so that its work does not grow. A late effect then counts as that of an order that was rolled back.
		s.add(w.verdict())
		s.logger().Printf("so far %d messages, %d faults and %+v; the levels are %v", s.Messages, s.faults, s.violations, s.samples[round])
		for _, table := range []string{"orders", "effects", "refunds", "checkouts", "steps", "endings"} {
			w.do("DELETE FROM " + table)
		}
	}
	w.stop()
	must(t, checkLevel(s.samples))
}

func spareTheFirst(step []fault) {
	for i, f := range step {
		if f.action == kill && f.target == onService {
			step[i].victim = 1 + f.victim%(instances-1)
		}
	}
}

// A part is one line of the file that adds up the long run.
type part struct {
	Code, Setting    string
	Seed             uint64
	Messages, Faults int
	Seconds          float64
	Passed           bool
}

func (r *run) playSoak(length time.Duration, file, code string) error {
	var all []*soak
	for _, set := range soaked {
		all = append(all, &soak{storm: storm{setting: set, accounts: soakAccounts, pgx: set == withPgx, progress: os.Stderr}, length: length})
	}
	all = playAll(r, "soak", 3, stormHeading+"\tReadings\tSagas\tGoroutines\tHeap, MiB\tRows\tTables, MiB", all)
	parts, err := os.OpenFile(file, os.O_CREATE|os.O_RDWR|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer parts.Close()
	for i, s := range all {
		if s.interrupted {
			continue
		}
		if err := json.NewEncoder(parts).Encode(part{code, s.String(), r.seed, s.Messages, s.faults, s.took.Seconds(), r.trials[i].failure == nil}); err != nil {
			return err
		}
	}
	return addUp(&r.tables, io.NewSectionReader(parts, 0, 1<<40), code)
}

// addUp sums the parts that ran on this code, and fails if any of them did.
func addUp(table io.Writer, file io.Reader, code string) (failed error) {
	sums := map[string]part{}
	for lines := json.NewDecoder(file); lines.More(); {
		var p part
		if err := lines.Decode(&p); err != nil {
			return fmt.Errorf("read the parts of the soak: %w", err)
		}
		if p.Code != code {
			continue
		}
		if !p.Passed {
			failed = errors.Join(failed, fmt.Errorf("the soak's part %s with seed %d has failed", p.Setting, p.Seed))
		}
		for _, name := range []string{p.Setting, "Total"} {
			sum := sums[name]
			sums[name] = part{Setting: name, Messages: sum.Messages + p.Messages, Faults: sum.Faults + p.Faults, Seconds: sum.Seconds + p.Seconds}
		}
	}
	fmt.Fprintf(table, "\nAll parts on %s\tMessages\tFaults\tMinutes\n", code)
	for _, sum := range slices.SortedFunc(maps.Values(sums), func(a, b part) int { return cmp.Or(a.Messages-b.Messages, strings.Compare(a.Setting, b.Setting)) }) {
		fmt.Fprintf(table, "%s\t%d\t%d\t%.0f\n", sum.Setting, sum.Messages, sum.Faults, sum.Seconds/60)
	}
	return failed
}
