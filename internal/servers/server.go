//go:build unix

package servers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

// startLimit leaves room for crash recovery on a busy machine.
const startLimit = 3 * time.Minute

// A Server is one private server. It is safe for concurrent use.
type Server struct {
	url     string
	program string // the executable
	dir     string
	janitor *guard  // removes dir
	ports   []port  // clients use the first
	helper  *Server // if set, it stops with this one

	argv  []string
	env   []string
	user  *syscall.Credential         // nil for the caller's
	ready func(context.Context) error // speaks the server's protocol
	quit  os.Signal                   // if set, Stop sends it in place of SIGKILL

	dump, load []string // a database's tools; the name of a file completes the last argument

	mu      sync.Mutex
	running *Child
	stopped bool
}

// launch finds a server's program, makes its directory, reserves its ports, has prepare fill in the rest, and starts it.
func launch(ctx context.Context, name string, program Program, ports int, prepare func(*Server) error) (_ *Server, err error) {
	s := new(Server)
	if s.program, err = program.Path(); err != nil {
		return nil, err
	}
	if s.dir, err = os.MkdirTemp("", "millrace-"+name+"-"); err != nil {
		return nil, err
	}
	if s.janitor, err = newGuard(`rm -rf "$1"`, s.dir); err != nil {
		return nil, errors.Join(err, os.Remove(s.dir))
	}
	defer func() {
		if err != nil {
			err = errors.Join(fmt.Errorf("start %s: %w", name, err), s.Stop())
		}
	}()
	if s.ports, err = reservePorts(ports); err != nil {
		return nil, err
	}
	if err := prepare(s); err != nil {
		return nil, err
	}
	if err := s.Start(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

// URL is what a client connects with: for MySQL a DSN, for the others a URL.
func (s *Server) URL() string { return s.url }

// Addr is the host and port in [Server.URL].
func (s *Server) Addr() string { return s.ports[0].addr() }

// Start brings a killed server back on the same data and port, and waits until it
// serves clients. It does nothing to one that has not been killed.
func (s *Server) Start(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return errors.New("a stopped server has no data to start on")
	}
	if s.running != nil {
		return nil
	}
	p, err := StartChild(s.command(s.argv))
	if err != nil {
		return err
	}
	if err := s.await(ctx, p); err != nil {
		p.kill()
		return p.failure(err)
	}
	s.running = p
	return nil
}

// Kill sends SIGKILL to the server's process group and waits until its processes are gone.
func (s *Server) Kill() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running != nil {
		s.running.kill()
		s.running = nil
	}
}

// Stop ends the server for good and removes its data. It does nothing to a nil server.
func (s *Server) Stop() error {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return nil
	}
	s.stopped = true
	if p := s.running; p != nil {
		if s.quit != nil && p.cmd.Process.Signal(s.quit) == nil {
			<-p.done
		}
		p.kill()
		s.running = nil
	}
	release(s.ports...)
	helperErr := s.helper.Stop()
	if err := s.janitor.fire(); err != nil {
		return errors.Join(fmt.Errorf("remove %s: %w", s.dir, err), helperErr)
	}
	return helperErr
}

func (s *Server) await(ctx context.Context, p *Child) error {
	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	err := errors.New("not listening")
	for {
		if listening(s.Addr()) {
			if err = s.ready(ctx); err == nil {
				return nil
			}
		}
		select {
		case <-p.done:
			return fmt.Errorf("ended while starting (%s)", p.cmd.ProcessState)
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", ctx.Err(), err)
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// run runs a tool to its end in the server's surroundings and returns what it printed.
func (s *Server) run(ctx context.Context, argv ...string) (string, error) {
	return runToEnd(ctx, s.command(argv))
}

func (s *Server) command(argv []string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir = s.dir
	// The caller's other variables, such as PGDATA or RABBITMQ_NODENAME, belong to other servers.
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + s.dir, "TMPDIR=" + s.dir}, s.env...)
	// The directory outlives every process that may still write to it.
	cmd.ExtraFiles = []*os.File{s.janitor.line}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: s.user}
	return cmd
}

func (s *Server) path(name string) string { return filepath.Join(s.dir, name) }

func (s *Server) write(name, content string) error {
	return os.WriteFile(s.path(name), []byte(content), 0o600)
}
