// Command bench measures Millrace and its peers in turn, on the same real servers, and prints the
// table of docs/performance.md. It needs the URLs of all the servers: run `make bench`.
//
// It is a module of its own, so that River stays out of the library's dependencies.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"time"
)

var (
	only    = flag.String("only", "", "run only the groups whose `name` (such as mysql/drain) matches this regular expression")
	runs    = flag.Int("runs", 3, "how many runs each median is taken of")
	scale   = flag.Float64("scale", 1, "multiply every number of messages by this")
	profile = flag.String("cpuprofile", "", "write a CPU profile to this `file`")

	ctx = context.Background()
)

func main() {
	if os.Getenv(publisherVariable) != "" {
		runPublisher()
		return
	}
	flag.Parse()
	log.SetFlags(log.Ltime)
	wanted := must(regexp.Compile(*only))
	if *profile != "" {
		check(pprof.StartCPUProfile(must(os.Create(*profile))))
		defer pprof.StopCPUProfile()
	}
	fmt.Printf("%s on %s/%s, %d cores, median of %d\n\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), *runs)
	fmt.Println("| Work | Database | Millrace | Compared with | Result | Target | |\n|---|---|--:|--:|--:|---|---|")
	began, verdicts := time.Now(), map[string]int{}
	for _, g := range groups {
		for _, driver := range g.drivers {
			if name := driver + "/" + g.name; wanted.MatchString(name) {
				log.Println(name)
				start := time.Now()
				for _, row := range g.run(driver) {
					verdicts[row[5]]++
					fmt.Printf("| %s | %s | %s |\n", row[0], map[string]string{"mysql": "MariaDB", "postgres": "PostgreSQL"}[driver], strings.Join(row[1:], " | "))
				}
				log.Printf("%s took %s", name, time.Since(start).Round(time.Second))
			}
		}
	}
	if len(verdicts) == 0 {
		log.Panicf("-only %q matches no group: the names are in bench/table.go", *only)
	}
	fmt.Printf("\nTargets: %d met, %d missed. Rows that failed their check: %d. Time: %s.\n", verdicts[met], verdicts[missed], verdicts[failed], time.Since(began).Round(time.Second))
}

// result is one run's figure. Faults counts the messages that were lost, handled twice or out of order.
type result struct {
	value, tail float64
	faults, of  int
}

// trial measures one thing in a new lab.
type trial func(*lab) result

// inTurn runs the trials in turn, several times over, and returns the median of each.
func inTurn(driver string, trials ...trial) []result {
	results := make([][]result, len(trials))
	for range *runs {
		for i, run := range trials {
			l := newLab(driver)
			results[i] = append(results[i], run(l))
			l.close()
		}
	}
	medians := make([]result, len(trials))
	for i := range trials {
		medians[i] = median(results[i])
	}
	return medians
}

func median(results []result) (m result) {
	var values, tails []float64
	for _, r := range results {
		values, tails, m.faults, m.of = append(values, r.value), append(tails, r.tail), m.faults+r.faults, m.of+r.of
	}
	log.Printf("  %.1f", values)
	m.value, m.tail = quantile(values, 0.5), quantile(tails, 0.5)
	return m
}

func quantile(values []float64, q float64) float64 {
	return slices.Sorted(slices.Values(values))[int(float64(len(values))*q)]
}

func scaled(n int) int { return max(1, int(float64(n)**scale)) }

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
