//go:build integration

package compat_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/servers"
	"github.com/millrace-go/millrace/internal/testenv"
)

// An instance is one process of the service program.
type instance struct {
	shop    *shop
	name    string
	input   *os.File
	answers chan int
	ended   chan struct{}
	state   *os.ProcessState // set when ended is closed
}

// start returns when the instance has migrated the database and is running.
func (s *shop) start(binary, name string) *instance {
	log, err := os.Create(filepath.Join(s.TempDir(), name+".log"))
	require.NoError(s, err)
	defer log.Close()
	stdin, input, err := os.Pipe()
	require.NoError(s, err)
	defer stdin.Close()
	answers, stdout, err := os.Pipe()
	require.NoError(s, err)
	defer stdout.Close()

	cmd := exec.Command(binary, s.config, name)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, log
	child, err := servers.StartChild(cmd)
	require.NoError(s, err)
	in := &instance{shop: s, name: name, input: input, answers: make(chan int, 1), ended: make(chan struct{})}
	go func() {
		in.readAnswers(answers)
		in.state = child.Wait()
		close(in.ended)
	}()
	s.Cleanup(func() {
		child.Signal(syscall.SIGKILL)
		<-in.ended
		_ = input.Close()
		if s.Failed() {
			lines := strings.Split(readText(s.T, log.Name()), "\n")
			s.Logf("the end of the log of %s:\n%s", name, strings.Join(lines[max(0, len(lines)-20):], "\n"))
		}
	})
	s.running = append(s.running, in)
	in.ask("waiting")
	return in
}

func (in *instance) readAnswers(pipe *os.File) {
	defer pipe.Close()
	defer close(in.answers)
	for {
		var answer int
		if _, err := fmt.Fscanln(pipe, &answer); err != nil {
			return
		}
		in.answers <- answer
	}
}

// ask sends one of the commands in service/commands.go, and returns the answer.
func (in *instance) ask(words ...string) int {
	in.shop.Helper()
	_, err := fmt.Fprintln(in.input, strings.Join(words, " "))
	require.NoError(in.shop, err, "%s has exited", in.name)
	select {
	case answer, open := <-in.answers:
		require.True(in.shop, open, "%s exited before it answered %q", in.name, words)
		return answer
	case <-testenv.Patience(in.shop).Done():
		in.shop.Fatalf("%s did not answer %q", in.name, words)
		return 0
	}
}

func (in *instance) exit() {
	require.NoError(in.shop, in.input.Close())
	testenv.Receive(in.shop, in.ended)
	require.True(in.shop, in.state.Success(), "%s ended with %s", in.name, in.state)
	in.shop.running = slices.DeleteFunc(in.shop.running, func(other *instance) bool { return other == in })
}

func (in *instance) key(kind string) string { return kind + "-" + in.name }

// await fails at once if an instance exits meanwhile.
func (s *shop) await(what string, done func() bool) {
	s.Helper()
	testenv.Eventually(s, what, func() bool {
		for _, in := range s.running {
			select {
			case <-in.ended:
				s.Fatalf("%s exited while the test waited for %s", in.name, what)
			default:
			}
		}
		return done()
	})
}
