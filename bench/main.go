// Command bench measures Millrace and its peers in turn, on the same real servers, and prints the
// table of docs/performance.md. It needs the URLs of all the servers: run `make bench`.
//
// It is a module of its own, so that the peers stay out of the library's dependencies.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"
)

var (
	only     = flag.String("only", "", "run only the groups whose `name` (such as mysql/drain) matches this regular expression")
	runs     = flag.Int("runs", 3, "how many runs each median is taken of")
	scale    = flag.Float64("scale", 1, "multiply every number of messages by this")
	limit    = flag.Duration("limit", 10*time.Minute, "fail a trial that takes longer than this")
	profiles = flag.String("cpuprofile", "", "write profiles of each trial's CPU time and allocations to this `directory`")

	ctx = context.Background()
)

func main() {
	flag.Parse()
	log.SetFlags(log.Ltime)
	switch {
	case os.Getenv(publisherVariable) != "":
		runPublisher()
	case os.Getenv(trialVariable) != "":
		runTrial(groups())
	default:
		if err := report(os.Stdout, groups()); err != nil {
			log.Fatal(err)
		}
	}
}

// report prints the whole table, and then returns an error if a row has failed.
func report(out io.Writer, groups []group) error {
	wanted, err := regexp.Compile(*only)
	if err != nil {
		return fmt.Errorf("-only: %w", err)
	}
	if *runs < 1 {
		return fmt.Errorf("-runs is %d, and must be at least 1", *runs)
	}
	fmt.Fprintf(out, "%s on %s/%s, %d cores, median of %d\n\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), *runs)
	fmt.Fprintln(out, "| Work | Database | Millrace | Compared with | Result | Target | |\n|---|---|--:|--:|--:|---|---|")
	began, verdicts := time.Now(), map[string]int{}
	for _, g := range groups {
		for _, driver := range g.drivers {
			if name := driver + "/" + g.name; wanted.MatchString(name) {
				start := time.Now()
				for _, row := range g.rows(driver, g.inTurn(driver)) {
					verdicts[row[5]]++
					fmt.Fprintf(out, "| %s | %s | %s |\n", row[0], map[string]string{"mysql": "MariaDB", "postgres": "PostgreSQL"}[driver], strings.Join(row[1:], " | "))
				}
				log.Printf("%s took %s", name, time.Since(start).Round(time.Second))
			}
		}
	}
	if len(verdicts) == 0 {
		return fmt.Errorf("-only %q matches no group: the names are in bench/table.go", *only)
	}
	fmt.Fprintf(out, "\nTargets: %d met, %d missed. Rows that failed: %d. Time: %s.\n", verdicts[met], verdicts[missed], verdicts[failed], time.Since(began).Round(time.Second))
	if verdicts[failed] > 0 {
		return fmt.Errorf("%d of the rows failed: the log above has the causes", verdicts[failed])
	}
	return nil
}

func quantile(values []float64, q float64) float64 {
	return slices.Sorted(slices.Values(values))[int(float64(len(values))*q)]
}

func scaled(n int) int { return max(1, int(float64(n)**scale)) }

// check ends the trial on an error.
func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
