package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/pprof"
	"slices"
	"strings"
)

// A trial measures one thing in a new lab. Each run of it has a process of its own, so that a panic or a hang
// ends only that run, and so that its CPU time and memory are its own.
type trial func(*lab) result

// A result is a trial's figure.
type result struct {
	Value, Tail float64
	// CPU is the program's CPU time for a message, in microseconds.
	CPU float64
	// Faults counts the messages that were lost, handled twice or out of order.
	Faults, Of int
	// Broken says that the trial did not finish, so there is no figure.
	Broken bool
}

// A group is the trials that some rows compare. The rows get the result of each trial, in order.
type group struct {
	name    string
	drivers []string
	trials  []trial
	rows    func(driver string, r []result) []row
}

// inTurn runs the trials in turn, several times over, and returns the median of each.
func (g group) inTurn(driver string) []result {
	results := make([][]result, len(g.trials))
	for run := 0; run == 0 || run < *runs && !strings.HasPrefix(g.name, snapshotGroups); run++ {
		for i := range g.trials {
			if slices.ContainsFunc(results[i], isBroken) {
				continue
			}
			o := order{Driver: driver, Group: g.name, Trial: i}
			log.Print(o)
			r, err := o.run()
			if r.Broken = err != nil; r.Broken {
				log.Printf("%s FAILED: %v", o, err)
			}
			results[i] = append(results[i], r)
		}
	}
	medians := make([]result, len(g.trials))
	for i := range medians {
		medians[i] = median(results[i])
	}
	return medians
}

func isBroken(r result) bool { return r.Broken }

func median(results []result) (m result) {
	var values, tails, cpus []float64
	for _, r := range results {
		values, tails, cpus = append(values, r.Value), append(tails, r.Tail), append(cpus, r.CPU)
		m.Faults, m.Of, m.Broken = m.Faults+r.Faults, m.Of+r.Of, m.Broken || r.Broken
	}
	log.Printf("  %.1f", values)
	m.Value, m.Tail, m.CPU = quantile(values, 0.5), quantile(tails, 0.5), quantile(cpus, 0.5)
	return m
}

// trialVariable holds the order in the environment of a trial's process, which is this program again.
const trialVariable = "MILLRACE_BENCH_TRIAL"

// An order tells a process which trial to run, and in which lab.
type order struct {
	Driver, Group, Lab string
	Trial              int
}

func (o order) String() string { return fmt.Sprintf("%s-%s-%d", o.Driver, o.Group, o.Trial) }

// run makes the lab and removes it, since the trial's process may not live to do so.
func (o order) run() (r result, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("make or remove the lab: %v", cause)
		}
	}()
	o.Lab = createLab(o.Driver)
	defer removeLab(o.Driver, o.Lab)

	ctx, cancel := context.WithTimeout(ctx, *limit)
	defer cancel()
	answer := must(os.CreateTemp("", "bench")) // not the standard output, where a peer may log
	defer os.Remove(answer.Name())
	defer answer.Close()
	process := exec.CommandContext(ctx, must(os.Executable()), os.Args[1:]...)
	process.Env = append(os.Environ(), trialVariable+"="+string(must(json.Marshal(o))))
	process.Stdout, process.Stderr, process.ExtraFiles = os.Stderr, os.Stderr, []*os.File{answer}
	if err := process.Run(); ctx.Err() != nil {
		return r, fmt.Errorf("it took longer than the -limit of %s", *limit)
	} else if err != nil {
		return r, err
	}
	err = json.Unmarshal(must(os.ReadFile(answer.Name())), &r)
	return r, err
}

// runTrial is all that a trial's process does.
func runTrial(groups []group) {
	var o order
	check(json.Unmarshal([]byte(os.Getenv(trialVariable)), &o))
	if *profiles != "" {
		check(os.MkdirAll(*profiles, 0o750))
		check(pprof.StartCPUProfile(must(os.Create(filepath.Join(*profiles, o.String()+".pprof")))))
		defer pprof.StopCPUProfile()
		defer func() {
			check(pprof.Lookup("allocs").WriteTo(must(os.Create(filepath.Join(*profiles, o.String()+".allocs"))), 0))
		}()
	}
	l := openLab(o.Driver, o.Lab)
	r := groups[slices.IndexFunc(groups, func(g group) bool { return g.name == o.Group })].trials[o.Trial](l)
	l.close()
	const firstExtraFile = 3
	check(json.NewEncoder(os.NewFile(firstExtraFile, "answer")).Encode(r))
}
