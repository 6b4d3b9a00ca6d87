package main

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// servers are the names of the other processes whose time is counted.
var servers = []string{"mariadbd", "postgres", "beam.smp", "java"}

// A stopwatch is the start of a measurement, on the clock and in CPU time. It needs Linux.
type stopwatch struct {
	time.Time
	own     time.Duration
	servers map[string]int
}

func startWatch() stopwatch {
	servers := cpuMicros() // first, so that its cost is not counted
	return stopwatch{time.Now(), ownCPU(), servers}
}

// cpuEach returns the microseconds of CPU time that this process has since spent on each of n messages. It logs the servers' too.
func (s stopwatch) cpuEach(n int) float64 {
	each := float64((ownCPU() - s.own).Microseconds()) / float64(n)
	now, line := cpuMicros(), fmt.Sprintf("  CPU µs a message: program %.0f", each)
	for _, name := range servers {
		line += fmt.Sprintf(" %s %d", name, (now[name]-s.servers[name])/n)
	}
	log.Print(line)
	return each
}

func ownCPU() time.Duration {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func cpuMicros() map[string]int {
	const tick = 10_000
	spent := map[string]int{}
	for _, file := range must(filepath.Glob("/proc/[0-9]*/stat")) {
		stat, err := os.ReadFile(file)
		if fields := strings.Fields(string(stat)); err == nil && len(fields) > 17 {
			for _, field := range fields[13:17] { // user and system time, its own and its ended children's
				ticks, _ := strconv.Atoi(field) // another program's name may have shifted the fields
				spent[strings.Trim(fields[1], "()")] += ticks * tick
			}
		}
	}
	return spent
}
