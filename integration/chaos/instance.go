//go:build unix

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"

	"github.com/millrace-go/millrace/internal/servers"
)

// An instance is one of the service's processes, over all its lives.
type instance struct {
	spec spec
	log  string
	fail func(error) // hears of an end that nobody asked for

	mu     sync.Mutex
	child  *servers.Child
	wanted bool
	alive  sync.WaitGroup
}

func (in *instance) start() error {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.wanted = true
	return in.spawn()
}

func (in *instance) spawn() error {
	self, err1 := os.Executable()
	text, err2 := json.Marshal(in.spec)
	log, err3 := os.OpenFile(in.log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err := errors.Join(err1, err2, err3); err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), specVariable+"="+string(text), "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	cmd.Stdout, cmd.Stderr = log, log
	child, err := servers.StartChild(cmd)
	if err == nil {
		in.child = child
		in.alive.Go(func() { in.ended(child.Wait()) })
	}
	return err
}

// ended starts the process again if a message has ended it.
func (in *instance) ended(state *os.ProcessState) {
	in.mu.Lock()
	defer in.mu.Unlock()
	var err error
	switch {
	case in.wanted && state.ExitCode() == exitCode:
		err = in.spawn()
	case in.wanted || state.ExitCode() > 0:
		err = errors.New(state.String())
	}
	if err != nil {
		in.fail(fmt.Errorf("service %d ended by itself: %w", in.spec.Instance, err))
	}
}

func (in *instance) signal(sig syscall.Signal) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.child != nil {
		in.child.Signal(sig)
	}
}

// end sends a signal that ends the process, and waits until it has.
func (in *instance) end(sig syscall.Signal) {
	in.mu.Lock()
	in.wanted = false
	in.mu.Unlock()
	in.signal(sig)
	in.alive.Wait()
}

func (in *instance) kill() { in.end(syscall.SIGKILL) }
