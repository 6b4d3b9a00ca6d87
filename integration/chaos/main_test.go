//go:build unix && integration

package main

import (
	"flag"
	"os"
	"path/filepath"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
)

func TestMain(m *testing.M) {
	serveIfAsked()
	flag.Parse()
	_ = flag.Set("test.parallel", "2") // each test starts many processes, and their leases are short
	os.Exit(m.Run())
}

// together runs subtests at once. They mostly wait, and t.Parallel would admit only one for each core.
func together[T any](t *testing.T, cases map[string]T, test func(*testing.T, T)) {
	t.Helper()
	t.Parallel()
	var running sync.WaitGroup
	for name, c := range cases {
		running.Go(func() { t.Run(name, func(t *testing.T) { test(t, c) }) })
	}
	running.Wait()
}

var drivers = map[string]string{"mysql": "mysql", "postgres": "postgres"}

// onShared completes a spec with a private database and queues on the servers that all tests share.
func onShared(t *testing.T, set setting, s spec) spec {
	t.Helper()
	s.Service, s.Driver, s.DSN = testenv.Name(t, "shop"), set.driver, testenv.NewDatabase(t, set.driver).DSN
	if set.transport == overSQL {
		return s
	}
	s.Brokers = []string{testenv.AMQPURL(t)}
	t.Cleanup(func() {
		conn, err := amqp.Dial(s.Brokers[0])
		require.NoError(t, err)
		defer conn.Close()
		ch, err := conn.Channel()
		require.NoError(t, err)
		for _, queue := range []string{ledger, stats, mail, bystander, export, balance + "/ordered", statement + "/ordered"} {
			_, err := ch.QueueDelete(s.Service+"/"+queue, false, false, false)
			require.NoError(t, err)
		}
	})
	return s
}

// withLogs is a test that has one directory for the logs of its processes.
type withLogs struct {
	*testing.T
	dir string
}

func (t withLogs) TempDir() string { return t.dir }

// showingLogs prints those logs if the test fails.
func showingLogs(t *testing.T) tester {
	dir := t.TempDir()
	t.Cleanup(func() {
		if files, _ := os.ReadDir(dir); t.Failed() {
			for _, file := range files {
				text, _ := os.ReadFile(filepath.Join(dir, file.Name()))
				t.Logf("== %s\n%s", file.Name(), text)
			}
		}
	})
	return withLogs{t, dir}
}

const fewAccounts = 10

// open returns a running service on an empty database.
func open(t *testing.T, s spec) *stage {
	t.Helper()
	st := newStage(showingLogs(t), s)
	st.open(fewAccounts)
	return st
}

func finish(t *testing.T, st *stage, want violations) verdict {
	t.Helper()
	v := st.finish()
	require.Equal(t, want, v.violations, v.Examples)
	return v
}
