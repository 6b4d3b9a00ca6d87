package queue_test

import (
	"flag"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
)

func TestMain(m *testing.M) {
	// Defaults: the command line may ask for another seed or a longer run.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "20", "rapid.steps": "60", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	goleak.VerifyTestMain(m)
}

const (
	jobs = "jobs"
	// lease is long enough that only advancing the clock ends it, and nothing renews it.
	lease = 90 * time.Minute
)

var ordered = queue.Config{Queue: jobs, Ordered: true, Limit: 100, Lease: lease}

// job is a row of the jobs queue. Its key may be empty.
func job(id, key string) tables.Row {
	msg := message.NewMessage(id, nil)
	msg.Metadata[envelope.Key] = key
	return tables.NewRow(jobs, "topic", msg)
}

// claim takes all that can be claimed now, and requires it to be the messages with these ids.
func claim(t *testing.T, c *queue.Consumer, ids ...string) []*queue.Delivery {
	t.Helper()
	claimed, err := c.Drain(10)
	require.NoError(t, err)
	require.Equal(t, ids, teststore.IDs(claimed))
	return claimed
}
