//go:build unix

package servers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"
)

// A guard is a shell that runs its script once nobody holds its line open. The kernel
// closes the line when this program dies, so even a panic or SIGKILL is cleaned up after.
type guard struct {
	shell *exec.Cmd
	line  *os.File
}

func newGuard(script string, args ...string) (*guard, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	shell := exec.Command("sh", append([]string{"-c", "read -r _; " + script, "guard"}, args...)...)
	shell.Stdin = r
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // out of Ctrl-C's reach
	if err := shell.Start(); err != nil {
		return nil, errors.Join(err, w.Close())
	}
	return &guard{shell, w}, nil
}

func (g *guard) fire() error {
	_ = g.line.Close()
	return g.shell.Wait()
}

// A Child is any program, run so that it cannot outlive this one. It has a process group of its own, led by a guard that kills the group.
type Child struct {
	cmd    *exec.Cmd
	leader *guard
	output tail
	done   chan struct{} // closed once the command and its children have ended
	err    error
}

// StartChild starts cmd.
func StartChild(cmd *exec.Cmd) (*Child, error) {
	leader, err := newGuard("kill -KILL 0")
	if err != nil {
		return nil, err
	}
	p := &Child{cmd: cmd, leader: leader, done: make(chan struct{})}
	// Children inherit the output pipe, so Wait also covers those that leave the group,
	// as PostgreSQL's do. They end by themselves when their parent has.
	if cmd.Stdout == nil {
		cmd.Stdout, cmd.Stderr = &p.output, &p.output
	}
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, new(syscall.SysProcAttr))
	cmd.SysProcAttr.Setpgid, cmd.SysProcAttr.Pgid = true, leader.shell.Process.Pid
	if err := cmd.Start(); err != nil {
		_ = leader.fire()
		return nil, err
	}
	go func() {
		p.err = cmd.Wait()
		close(p.done)
	}()
	return p, nil
}

// Signal sends a signal to the program. It does nothing to one that has ended.
func (p *Child) Signal(sig os.Signal) { _ = p.cmd.Process.Signal(sig) }

// Wait waits for the program to end, and kills what it left behind. Call it once.
func (p *Child) Wait() *os.ProcessState {
	<-p.done
	p.kill()
	return p.cmd.ProcessState
}

// runToEnd runs cmd and returns what it printed.
func runToEnd(ctx context.Context, cmd *exec.Cmd) (string, error) {
	p, err := StartChild(cmd)
	if err != nil {
		return "", err
	}
	defer p.kill()
	select {
	case <-ctx.Done():
		return "", p.failure(ctx.Err())
	case <-p.done:
	}
	if p.err != nil {
		return "", p.failure(p.err)
	}
	return p.output.String(), nil
}

func (p *Child) kill() {
	_ = p.leader.fire() // always reports that the leader was killed too
	<-p.done
}

func (p *Child) failure(cause error) error {
	return fmt.Errorf("%s: %w\n%s", p.cmd.Path, cause, p.output.String())
}

// A tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *tail) Write(p []byte) (int, error) {
	const keep = 16 << 10
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p...)
	t.text = t.text[max(0, len(t.text)-keep):]
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.text)
}
