//go:build unix

// Command chaos runs a service of three processes on private servers, kills and partitions
// everything, and checks the business tables. Run it with `make chaos`, and see docs/chaos.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sync/errgroup"
)

var (
	pairings = []setting{{"mysql", overAMQP}, {"postgres", overAMQP}, {"mysql", overSQL}, {"postgres", overSQL}}
	cluster  = setting{"postgres", overCluster}
	withJava = []setting{{"postgres", overKafka}, {"mysql", overRocketMQ}}
	// The storm in this setting runs on a pgx pool. TestShortStorm has the same setting on database/sql.
	withPgx = setting{"postgres", overSQL}
)

func main() {
	serveIfAsked()
	log.SetFlags(0)
	seed := flag.Uint64("seed", uint64(rand.Uint32()), "reproduces a schedule of faults")
	orders := flag.Int("orders", 100_000, "how many orders are committed, over all scenarios")
	only := flag.String("only", "", "a `pattern` for the scenarios to run, such as 'storm SQL', cluster, recovery, failover or containment")
	flag.Parse()
	chosen, err := regexp.Compile("(?i)" + *only)
	if err != nil || *orders < 1 {
		log.Fatal("chaos: -orders must be positive, and -only a regular expression")
	}
	dir, err := os.MkdirTemp("", "millrace-chaos-")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("seed %d\n", *seed)

	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	r := run(ctx, *seed, *orders, chosen, dir)
	r.print(os.Stdout)
	if err := r.failure(); err != nil {
		log.Fatalf("\n%v\n\nFAILED. The logs are in %s. For the same schedule: make chaos SEED=%d", err, dir, *seed)
	}
	fmt.Printf("\nPassed, with seed %d.\n", *seed)
	if err := os.RemoveAll(dir); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, seed uint64, orders int, chosen *regexp.Regexp, dir string) *report {
	r := new(report)
	// scenario adds one to the group, with a directory for its logs.
	scenario := func(group *errgroup.Group, name string, fn func(dir string) error) bool {
		if !chosen.MatchString(name) {
			return false
		}
		failure := new(error)
		r.errs = append(r.errs, failure)
		group.Go(func() error {
			dir := filepath.Join(dir, strings.ReplaceAll(name, " ", "-"))
			if err := errors.Join(os.Mkdir(dir, 0o700), fn(dir)); err != nil {
				*failure = fmt.Errorf("%s: %w", name, err)
			}
			return nil
		})
		return true
	}

	// Two at a time, because each spends much of its time waiting for a fault to end.
	var storms errgroup.Group
	storms.SetLimit(2)
	settings := slices.Concat([]setting{cluster}, pairings, withJava)
	for _, set := range settings {
		s := storm{setting: set, seed: seed, orders: (orders-1)/len(settings) + 1, pgx: set == withPgx}
		line := &stormLine{storm: s}
		if scenario(&storms, "storm "+s.String(), func(dir string) (err error) {
			line.outcome, err = s.run(ctx, dir, log.New(os.Stderr, s.String()+": ", log.Ltime|log.Lmsgprefix))
			return err
		}) {
			r.storms = append(r.storms, line)
		}
	}
	_ = storms.Wait()

	var recoveries errgroup.Group
	recoveries.SetLimit(len(pairings))
	for _, set := range slices.Concat(pairings, withJava) {
		line := &recoveryLine{setting: set}
		if scenario(&recoveries, "recovery "+set.String(), func(dir string) (err error) {
			log.New(os.Stderr, "", log.Ltime).Printf("%s: measuring recovery", set)
			line.recovery, err = measureRecovery(ctx, set, seed, dir)
			return err
		}) {
			r.recoveries = append(r.recoveries, line)
		}
	}
	_ = recoveries.Wait()

	var failovers errgroup.Group
	for _, line := range []*failoverLine{{name: "while quiet"}, {name: "under load", underLoad: true}} {
		if scenario(&failovers, "failover "+line.name, func(dir string) (err error) {
			log.New(os.Stderr, "", log.Ltime).Printf("promoting a replica %s", line.name)
			line.took, err = measureFailover(ctx, line.underLoad, seed, dir)
			return err
		}) {
			r.failovers = append(r.failovers, line)
		}
	}
	_ = failovers.Wait()

	var containments errgroup.Group
	containments.SetLimit(2)
	for _, set := range pairings {
		line := &containmentLine{setting: set}
		if scenario(&containments, "containment "+set.String(), func(dir string) (err error) {
			log.New(os.Stderr, "", log.Ltime).Printf("%s: measuring progress under trouble", set)
			line.progress, err = measureContainment(ctx, set, seed, dir)
			return err
		}) {
			r.containments = append(r.containments, line)
		}
	}
	_ = containments.Wait()
	return r
}
