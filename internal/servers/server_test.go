//go:build integration

package servers_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"os"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/servers"
	"github.com/millrace-go/millrace/internal/testenv"
)

func stopAtEnd(t *testing.T, s interface{ Stop() error }) {
	t.Helper()
	t.Cleanup(func() { assert.NoError(t, s.Stop()) })
}

func crash(t *testing.T, s *servers.Server) {
	t.Helper()
	s.Kill()
	_, err := net.Dial("tcp", s.Addr())
	require.Error(t, err, "a killed server still listens")
	require.NoError(t, s.Start(t.Context()))
}

func TestDatabasesSurviveAKill(t *testing.T) {
	t.Parallel()
	for driver, start := range map[string]func(context.Context, ...string) (*servers.Server, error){
		"mysql": servers.StartMySQL, "postgres": servers.StartPostgres,
	} {
		t.Run(driver, func(t *testing.T) {
			t.Parallel()
			s, err := start(t.Context())
			require.NoError(t, err)
			stopAtEnd(t, s)
			db := testenv.Database{Driver: driver, DSN: s.URL()}
			_, err = db.Open(t).Exec("CREATE TABLE kept AS SELECT 7 AS n")
			require.NoError(t, err)

			crash(t, s)
			var n int
			require.NoError(t, db.Open(t).QueryRow("SELECT n FROM kept").Scan(&n))
			assert.Equal(t, 7, n)
		})
	}
}

func TestRedisSurvivesAKill(t *testing.T) {
	t.Parallel()
	s, err := servers.StartRedis(t.Context())
	require.NoError(t, err)
	stopAtEnd(t, s)
	client := redis.NewClient(&redis.Options{Addr: s.Addr()})
	defer client.Close()
	require.NoError(t, client.Set(t.Context(), "kept", "7", 0).Err())

	crash(t, s)
	assert.Equal(t, "7", client.Get(t.Context(), "kept").Val())
}

func TestRabbitMQSurvivesAKill(t *testing.T) {
	t.Parallel()
	r, err := servers.StartRabbitMQ(t.Context(), servers.RabbitMQOptions{TLS: true})
	require.NoError(t, err)
	stopAtEnd(t, r)
	ca, err := os.ReadFile(r.CAFile)
	require.NoError(t, err)
	roots := x509.NewCertPool()
	require.True(t, roots.AppendCertsFromPEM(ca))
	conn, err := amqp.DialTLS(r.TLSURL, &tls.Config{RootCAs: roots})
	require.NoError(t, err)
	enqueue(t, conn)
	require.NoError(t, r.Settle(t.Context()))

	crash(t, r.Server)
	requireQueued(t, r)
	queues, err := r.Ctl(t.Context(), "list_queues", "name")
	require.NoError(t, err)
	assert.Equal(t, "kept\n", queues)
}

// enqueue leaves one confirmed message in the quorum queue "kept", and closes conn.
func enqueue(t *testing.T, conn *amqp.Connection) {
	t.Helper()
	defer conn.Close()
	ch, err := conn.Channel()
	require.NoError(t, err)
	require.NoError(t, ch.Confirm(false))
	_, err = ch.QueueDeclare("kept", true, false, false, false, amqp.Table{"x-queue-type": "quorum"})
	require.NoError(t, err)
	confirm, err := ch.PublishWithDeferredConfirm("", "kept", false, false, amqp.Publishing{Body: []byte("7")})
	require.NoError(t, err)
	require.True(t, confirm.Wait())
}

func requireQueued(t *testing.T, r *servers.RabbitMQ) {
	t.Helper()
	var got amqp.Delivery
	testenv.Eventually(t, "the queue to elect a leader and deliver", func() bool {
		conn, err := amqp.Dial(r.URL())
		require.NoError(t, err)
		defer conn.Close()
		ch, err := conn.Channel()
		require.NoError(t, err)
		var ok bool
		got, ok, err = ch.Get("kept", false)
		return err == nil && ok
	})
	require.Equal(t, "7", string(got.Body))
}
