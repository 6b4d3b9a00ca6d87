//go:build brokers

// Package java_test exchanges messages between Millrace and a real Spring Boot service, the Maven project in neighbour.
package java_test

import (
	"bufio"
	"embed"
	"encoding/json"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/servers"
	"github.com/millrace-go/millrace/internal/testenv"
)

//go:embed neighbour/pom.xml neighbour/src
var source embed.FS

// A report is what one side has received. Reports.java has the same fields.
type report struct {
	From, ID, Key, Tag string
	Order              Order
}

// A neighbour is the running Spring service.
type neighbour struct {
	placed, paid string // the topics that it sends to and receives from
	watched      string // a topic of which it reports all that it sees

	commands sync.Mutex // held from a command to its answer
	input    io.Writer
	ended    chan struct{}

	mu      sync.Mutex
	reports []report
}

func startNeighbour(t *testing.T) *neighbour {
	files, err := fs.Sub(source, "neighbour")
	require.NoError(t, err)
	project, err := servers.BuildJava(t.Context(), "neighbour", files)
	require.NoError(t, err)

	n := &neighbour{placed: testenv.Name(t, "placed"), paid: testenv.Name(t, "paid"), watched: testenv.Name(t, "watched"), ended: make(chan struct{})}
	argv := project.Command(t.TempDir(), false,
		"-Dplaced="+n.placed, "-Dpaid="+n.paid, "-Dwatched="+n.watched, "-Dgroup="+testenv.Name(t, "spring"),
		"-Drocketmq.name-server="+strings.TrimPrefix(testenv.RocketMQURL(t), "rocketmq://"),
		"-Dspring.kafka.bootstrap-servers="+strings.TrimPrefix(testenv.KafkaURL(t), "kafka://"),
		"shop.Neighbour")
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = append(os.Environ(), "SPRING_RABBITMQ_ADDRESSES="+strings.TrimSuffix(testenv.AMQPURL(t), "/")) // Spring reads a final / as an empty vhost
	n.input, err = cmd.StdinPipe()
	require.NoError(t, err)
	output, printed := io.Pipe()
	cmd.Stdout, cmd.Stderr = printed, printed
	child, err := servers.StartChild(cmd)
	require.NoError(t, err)
	go func() {
		child.Wait()
		_ = printed.Close()
	}()
	go n.read(t, output)
	t.Cleanup(func() {
		child.Signal(os.Kill)
		<-n.ended
	})
	n.await(t, "done", 1)
	return n
}

func (n *neighbour) read(t *testing.T, output io.Reader) {
	defer close(n.ended)
	for lines := bufio.NewScanner(output); lines.Scan(); {
		var r report
		if json.Unmarshal(lines.Bytes(), &r) != nil {
			t.Log("spring:", lines.Text())
			continue
		}
		n.mu.Lock()
		n.reports = append(n.reports, r)
		n.mu.Unlock()
	}
}

// do has the service carry out one of the commands in Neighbour.java.
func (n *neighbour) do(t *testing.T, command string, orders ...Order) {
	t.Helper()
	n.commands.Lock()
	defer n.commands.Unlock()
	done := len(n.from("done"))
	require.NoError(t, json.NewEncoder(n.input).Encode(map[string]any{"name": command, "orders": orders}))
	n.await(t, "done", done+1)
}

// from returns what one part of the service has reported so far.
func (n *neighbour) from(part string) (reports []report) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, r := range n.reports {
		if r.From == part {
			r.From = ""
			reports = append(reports, r)
		}
	}
	return reports
}

// await returns the reports of one part, once there are at least count.
func (n *neighbour) await(t *testing.T, part string, count int) []report {
	t.Helper()
	testenv.Eventually(t, "Spring to report: "+part, func() bool {
		select {
		case <-n.ended:
			t.Fatal("the Spring service has ended")
		default:
		}
		return len(n.from(part)) >= count
	})
	return n.from(part)
}
