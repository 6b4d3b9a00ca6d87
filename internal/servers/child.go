//go:build unix

package servers

import (
	"os"
	"os/exec"
	"syscall"
)

// A Child is any program, run so that it cannot outlive this one.
type Child struct{ p *process }

// StartChild starts cmd.
func StartChild(cmd *exec.Cmd) (*Child, error) {
	cmd.SysProcAttr = new(syscall.SysProcAttr)
	p, err := spawn(cmd)
	if err != nil {
		return nil, err
	}
	return &Child{p}, nil
}

// Signal sends a signal to the program. It does nothing to one that has ended.
func (c *Child) Signal(sig os.Signal) { _ = c.p.cmd.Process.Signal(sig) }

// Wait waits for the program to end, and kills what it left behind. Call it once.
func (c *Child) Wait() *os.ProcessState {
	<-c.p.done
	c.p.kill()
	return c.p.cmd.ProcessState
}
