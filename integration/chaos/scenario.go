//go:build unix

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

// A tester is the part of a [testing.T] that a scenario uses. So the program and its tests run the same code.
type tester interface {
	Context() context.Context
	TempDir() string
	Cleanup(func())
	Error(args ...any)
	Fatal(args ...any)
}

func must(t tester, err error) {
	if err != nil {
		t.Fatal(err)
	}
}

// started takes the results of starting a server, and stops the server when the scenario ends.
func started[S interface{ Stop() error }](server S, err error) func(tester) S {
	return func(t tester) S {
		must(t, err)
		t.Cleanup(func() { must(t, server.Stop()) })
		return server
	}
}

// A scenario fails its tester if Millrace breaks a promise, and keeps what it measured for its row of a table.
type scenario interface {
	fmt.Stringer
	play(t tester, seed uint64)
	row() string
}

// A run is the program's scenarios, and what they found.
type run struct {
	ctx    context.Context
	seed   uint64
	chosen *regexp.Regexp
	dir    string
	tables strings.Builder
	trials []*trial
}

// playAll plays those scenarios of a kind that the run has chosen, adds their table, and returns them.
func playAll[S scenario](r *run, kind string, atOnce int, heading string, all []S) []S {
	all = slices.DeleteFunc(all, func(s S) bool { return !r.chosen.MatchString(kind + " " + s.String()) })
	var playing errgroup.Group
	playing.SetLimit(atOnce)
	for _, s := range all {
		t := &trial{ctx: r.ctx, name: kind + " " + s.String()}
		t.dir, r.trials = filepath.Join(r.dir, strings.ReplaceAll(t.name, " ", "-")), append(r.trials, t)
		playing.Go(func() error {
			log.New(os.Stderr, "", log.Ltime).Print(t.name)
			defer t.cleanUp()
			defer func() { log.New(os.Stderr, "", log.Ltime).Print(cmp.Or(t.failure, errors.New(t.name+" has passed"))) }()
			must(t, os.Mkdir(t.dir, 0o700))
			s.play(t, r.seed)
			return nil
		})
	}
	_ = playing.Wait()
	addTable(r, heading, all, S.row)
	return all
}

func addTable[S scenario](r *run, heading string, all []S, row func(S) string) {
	if len(all) > 0 {
		fmt.Fprintf(&r.tables, "\n%s\n", heading)
	}
	for _, s := range all {
		fmt.Fprintf(&r.tables, "%s\t%s\n", s, row(s))
	}
}

func (r *run) failure() (err error) {
	if len(r.trials) == 0 {
		return errors.New("no scenario matches the pattern")
	}
	for _, t := range r.trials {
		err = errors.Join(err, t.failure)
	}
	return err
}

// A trial is the program's tester. Only the goroutine of its scenario may use it.
type trial struct {
	ctx       context.Context
	name, dir string
	cleanups  []func()
	failure   error
}

func (t *trial) Context() context.Context { return t.ctx }
func (t *trial) TempDir() string          { return t.dir }
func (t *trial) Cleanup(fn func())        { t.cleanups = append(t.cleanups, fn) }

func (t *trial) Error(args ...any) {
	t.failure = errors.Join(t.failure, fmt.Errorf("%s: %s", t.name, fmt.Sprint(args...)))
}

func (t *trial) Fatal(args ...any) {
	t.Error(args...)
	runtime.Goexit()
}

// cleanUp runs the last function first, and all of them even if one calls Fatal.
func (t *trial) cleanUp() {
	for _, fn := range t.cleanups {
		defer fn()
	}
}
