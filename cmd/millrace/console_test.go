package main

import (
	"bufio"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
)

// console runs the console command until the test ends, and returns the address that it prints.
func (b *bank) console(env []string, args ...string) string {
	cmd := b.command(append([]string{"console", "--listen", "127.0.0.1:0"}, args...)...)
	cmd.Env = append(cmd.Env, env...)
	stderr, err := cmd.StderrPipe()
	require.NoError(b.T, err)
	require.NoError(b.T, cmd.Start())
	b.Cleanup(func() { _ = cmd.Wait() }) // the test's context has ended it
	greeting, err := bufio.NewReader(stderr).ReadString('\n')
	require.NoError(b.T, err)
	_, address, found := strings.Cut(strings.TrimSpace(greeting), " is at ")
	require.True(b.T, found, greeting)
	return address
}

func TestTheConsoleMakesATokenAndPrintsALinkThatSignsIn(t *testing.T) {
	b, other := sqliteBank(t), newBank(t, testenv.NewDatabase(t, "sqlite"), "{kind: sql}")
	b.start()()
	other.start()()
	one, fleet := b.console(nil), b.console(nil, "--config", b.config, "--config", other.config)
	assert.Contains(t, testenv.SignIn(t, one)(""), "ledger")
	assert.Contains(t, testenv.SignIn(t, fleet)("@"+other.Config.Service+"/"), "ledger")

	_, first, _ := strings.Cut(one, "#name=ops&token=")
	require.NotEmpty(t, first, one)
	assert.NotContains(t, fleet, first, "each start has its own token")
}

func TestTheConsoleDoesNotPrintAGivenToken(t *testing.T) {
	b := sqliteBank(t)
	b.start()()
	const token = "0123456789abcdef"
	address := b.console([]string{tokenVariable + "=" + token})
	require.NotContains(t, address, token)
	assert.Contains(t, testenv.SignIn(t, address+"signin#name=ada&token="+token)(""), "ledger")
}
