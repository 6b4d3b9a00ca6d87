//go:build unix

package main

import (
	"slices"
	"strings"

	"github.com/millrace-go/millrace/internal/servers"
)

// A setting is the servers that a scenario runs on.
type setting struct {
	driver    string
	transport transport
}

type transport int

const (
	overSQL transport = iota
	overAMQP
	overKafka
	overCluster // of three RabbitMQ nodes
	overRocketMQ
)

func (s setting) String() string {
	names := map[transport]string{overSQL: "SQL", overAMQP: "AMQP", overCluster: "AMQP cluster", overKafka: "Kafka", overRocketMQ: "RocketMQ"}
	return names[s.transport] + " on " + map[string]string{"mysql": "MariaDB", "postgres": "PostgreSQL"}[s.driver]
}

// A target is what a fault strikes.
type target string

const (
	onService    target = "service"
	onDatabase   target = "database"
	onBroker     target = "broker"
	onRedis      target = "Redis"
	onNameServer target = "name server"
)

// A world is a stage on private servers, with a link from each process to each server.
// Kafka and RocketMQ have no links: they tell each client their own address, so the client would go around a link.
type world struct {
	*stage
	servers map[target]*servers.Server // without a cluster's nodes
	cluster *servers.Cluster
	brokers []*servers.RabbitMQ
	links   [instances]map[target][]*servers.Link
}

func startDatabase(t tester, driver string) *servers.Server {
	if driver == "mysql" {
		return started(servers.StartMySQL(t.Context()))(t)
	}
	return started(servers.StartPostgres(t.Context()))(t)
}

// newWorld returns when the service is running.
func newWorld(t tester, set setting, s spec, accounts int) *world {
	database, redis := startDatabase(t, set.driver), started(servers.StartRedis(t.Context()))(t)
	w := &world{servers: map[target]*servers.Server{onDatabase: database, onRedis: redis}}
	s.Service, s.Driver, s.DSN, s.Redis = "shop", set.driver, database.URL(), redis.URL()
	s.Brokers = w.startBrokers(t, set.transport)
	w.stage = newStage(t, s)
	for i, in := range w.instances {
		w.links[i] = map[target][]*servers.Link{}
		in.spec.DSN, in.spec.Redis, in.spec.Brokers = w.link(i, onDatabase, database), w.link(i, onRedis, redis), slices.Clone(s.Brokers)
		for n, broker := range w.brokers {
			in.spec.Brokers[n] = w.link(i, onBroker, broker.Server)
		}
	}
	w.open(accounts)
	w.settleBrokers()
	return w
}

func (w *world) startBrokers(t tester, kind transport) (urls []string) {
	switch ctx := t.Context(); kind {
	case overSQL:
		return nil
	case overCluster:
		w.cluster = started(servers.StartCluster(ctx))(t)
		w.brokers = w.cluster.Nodes
		for _, node := range w.brokers {
			urls = append(urls, node.URL())
		}
		return urls
	case overAMQP:
		broker := started(servers.StartRabbitMQ(ctx, servers.RabbitMQOptions{}))(t)
		w.servers[onBroker], w.brokers = broker.Server, []*servers.RabbitMQ{broker}
	case overKafka: // one node has no replica to recover from
		w.servers[onBroker] = started(servers.StartKafka(ctx, servers.KafkaOptions{Fsync: true}))(t).Server
	case overRocketMQ:
		broker := started(servers.StartRocketMQ(ctx, servers.RocketMQOptions{}))(t)
		w.servers[onBroker], w.servers[onNameServer] = broker.Server, broker.NameServer
	}
	return []string{w.servers[onBroker].URL()}
}

// link returns the URL by which an instance reaches a server through a new link.
func (w *world) link(instance int, to target, server *servers.Server) string {
	link, err := servers.NewLink(server.Addr())
	w.must(err)
	w.t.Cleanup(link.Close)
	w.links[instance][to] = append(w.links[instance][to], link)
	return strings.Replace(server.URL(), server.Addr(), link.Addr(), 1)
}

// settleBrokers waits until every queue is on disk. See [servers.RabbitMQ.Settle].
func (w *world) settleBrokers() {
	if len(w.brokers) == 0 {
		return
	}
	// The dead-letter queue and one for each handler.
	queues := 6
	if w.Sagas {
		queues += sagaHandlers
	}
	w.await("the queues", func() (bool, error) {
		names, err := w.brokers[0].Ctl(w.ctx, "list_queues", "name")
		return len(strings.Fields(names)) >= queues, err
	})
	for _, broker := range w.brokers {
		w.must(broker.Settle(w.ctx))
	}
}
