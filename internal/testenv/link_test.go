//go:build integration

package testenv_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
)

func TestDatabaseLink(t *testing.T) {
	for _, driver := range []string{"mysql", "postgres"} {
		t.Run(driver, func(t *testing.T) {
			linked, link := testenv.NewDatabase(t, driver).Link(t)
			require.NoError(t, linked.Open(t).Ping())
			link.Cut()
			require.Error(t, linked.Open(t).Ping())
			link.Heal()
			require.NoError(t, linked.Open(t).Ping())
		})
	}
}

func TestLinkAMQP(t *testing.T) {
	url, link := testenv.LinkAMQP(t)
	conn, err := amqp.Dial(url)
	require.NoError(t, err)
	lost := conn.NotifyClose(make(chan *amqp.Error, 1))
	link.Cut()
	require.NotNil(t, testenv.Receive(t, lost))
}
