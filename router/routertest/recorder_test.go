package routertest_test

import (
	"fmt"
	"io"
	"os"
	"slices"
	"testing"
)

// recorder is a testing.TB outside any test. Its Fatalf panics.
type recorder struct {
	testing.TB
	cleanups []func()
	failure  string
}

func (*recorder) Helper()                             {}
func (*recorder) Output() io.Writer                   { return io.Discard }
func (r *recorder) Cleanup(fn func())                 { r.cleanups = append(r.cleanups, fn) }
func (r *recorder) Failed() bool                      { return r.failure != "" }
func (r *recorder) Errorf(format string, args ...any) { r.failure += fmt.Sprintf(format, args...) }

func (r *recorder) Fatalf(format string, args ...any) {
	r.Errorf(format, args...)
	panic(r.failure)
}

func (r *recorder) TempDir() string {
	dir, err := os.MkdirTemp("", "routertest")
	if err != nil {
		r.Fatalf("%v", err)
	}
	r.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func (r *recorder) finish() {
	for _, fn := range slices.Backward(r.cleanups) {
		fn()
	}
}

// failureOf returns what a test would have failed with.
func failureOf(test func(testing.TB)) (failure string) {
	r := new(recorder)
	defer func() {
		if p := recover(); p != nil && p != r.failure {
			panic(p)
		}
		r.finish()
		failure = r.failure
	}()
	test(r)
	return ""
}
