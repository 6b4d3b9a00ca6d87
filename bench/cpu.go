package main

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// programs are the names of the processes whose time is counted, this one first.
var programs = []string{"bench", "mariadbd", "postgres", "beam.smp", "java"}

// logCPU returns a function that logs the CPU time that each program has since spent on each of n messages. It needs Linux.
func logCPU(n int) func() {
	before := cpuMicros()
	return func() {
		after, line := cpuMicros(), "  CPU µs a message:"
		for _, name := range programs {
			line += fmt.Sprintf(" %s %d", name, (after[name]-before[name])/n)
		}
		log.Print(line)
	}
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
