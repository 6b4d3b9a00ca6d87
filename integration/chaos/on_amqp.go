//go:build unix

package main

import (
	"context"
	"slices"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/millrace-go/millrace/internal/servers"
)

var (
	overAMQP = &transport{"AMQP", slices.Concat(serviceFaults, storageFaults, brokerFaults), func(t tester) broker {
		node := started(servers.StartRabbitMQ(t.Context(), servers.RabbitMQOptions{}))(t)
		b := rabbitBroker(node)
		b.wipe = node.Wipe
		return b
	}}

	killALeader = fault{action: killLeader, target: onBroker}
	overCluster = &transport{"AMQP cluster", []fault{killALeader, killALeader, killALeader, killService, {action: purge, target: onBroker}}, func(t tester) broker {
		cluster := started(servers.StartCluster(t.Context()))(t)
		b := rabbitBroker(cluster.Nodes...)
		b.leader = func(ctx context.Context, queue int) (*servers.Server, error) {
			leader, err := cluster.Leader(ctx, []string{"shop/ledger", "shop/balance/ordered", "shop/statement/ordered"}[queue])
			if err != nil {
				return nil, err
			}
			return leader.Server, nil
		}
		return b
	}}
)

func rabbitBroker(nodes ...*servers.RabbitMQ) (b broker) {
	for _, node := range nodes {
		b.urls, b.nodes = append(b.urls, node.URL()), append(b.nodes, node.Server)
	}
	var queues []string
	b.settle = func(w *world) { // see [servers.RabbitMQ.Settle]
		// The dead-letter queue and one for each handler. After a wipe, as many as before.
		want := 6 + min(w.Readings, 1)
		if w.Sagas {
			want += sagaHandlers
		}
		want = max(want, len(queues))
		w.await("the queues", func() (bool, error) {
			names, err := nodes[0].Ctl(w.ctx, "list_queues", "name")
			queues = strings.Fields(names)
			return len(queues) >= want, err
		})
		for _, node := range nodes {
			w.must(node.Settle(w.ctx))
		}
	}
	b.purge = func(context.Context) error {
		conn, err := amqp.Dial(b.urls[0])
		if err != nil {
			return err
		}
		defer conn.Close()
		channel, err := conn.Channel()
		for _, queue := range queues {
			if err == nil {
				_, err = channel.QueuePurge(queue, false)
			}
		}
		return err
	}
	return b
}
