//go:build unix

package main

import (
	"context"
	"errors"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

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
	stops   []func() error
}

func startDatabase(ctx context.Context, driver string) (*servers.Server, error) {
	if driver == "mysql" {
		return servers.StartMySQL(ctx)
	}
	return servers.StartPostgres(ctx)
}

// newWorld returns when the service is running. Close it even after an error.
func newWorld(ctx context.Context, set setting, s spec, accounts int, dir string) (w *world, err error) {
	w = new(world)
	if err := w.startServers(ctx, set); err != nil {
		return w, err
	}
	s.Service, s.Driver, s.DSN, s.Redis = "shop", set.driver, w.servers[onDatabase].URL(), w.servers[onRedis].URL()
	for _, broker := range w.brokers {
		s.Brokers = append(s.Brokers, broker.URL())
	}
	if broker := w.servers[onBroker]; broker != nil && len(w.brokers) == 0 {
		s.Brokers = []string{broker.URL()}
	}
	if w.stage, err = newStage(ctx, s, dir); err != nil {
		return w, err
	}
	for i, in := range w.instances {
		w.links[i] = map[target][]*servers.Link{}
		in.spec.Brokers = slices.Clone(s.Brokers)
		err = errors.Join(err, w.link(i, onDatabase, w.servers[onDatabase], &in.spec.DSN), w.link(i, onRedis, w.servers[onRedis], &in.spec.Redis))
		for n, broker := range w.brokers {
			err = errors.Join(err, w.link(i, onBroker, broker.Server, &in.spec.Brokers[n]))
		}
	}
	if err := errors.Join(err, w.createTables(accounts)); err != nil {
		return w, err
	}
	if err := w.start(); err != nil {
		return w, err
	}
	return w, w.settleBrokers()
}

func (w *world) startServers(ctx context.Context, set setting) error {
	var (
		starting        errgroup.Group
		database, redis *servers.Server
	)
	w.servers = map[target]*servers.Server{}
	starting.Go(func() (err error) { database, err = startDatabase(ctx, set.driver); return err })
	starting.Go(func() (err error) { redis, err = servers.StartRedis(ctx); return err })
	starting.Go(func() error { return w.startBroker(ctx, set.transport) })
	err := starting.Wait()
	w.servers[onDatabase], w.servers[onRedis] = database, redis
	for _, server := range w.servers {
		if server != nil {
			w.stops = append(w.stops, server.Stop)
		}
	}
	return err
}

func (w *world) startBroker(ctx context.Context, kind transport) error {
	switch kind {
	case overAMQP:
		broker, err := servers.StartRabbitMQ(ctx, servers.RabbitMQOptions{})
		if err != nil {
			return err
		}
		w.servers[onBroker], w.brokers = broker.Server, []*servers.RabbitMQ{broker}
	case overCluster:
		cluster, err := servers.StartCluster(ctx)
		if err != nil {
			return err
		}
		w.cluster, w.brokers, w.stops = cluster, cluster.Nodes, append(w.stops, cluster.Stop)
	case overKafka:
		broker, err := servers.StartKafka(ctx, servers.KafkaOptions{Fsync: true}) // one node has no replica to recover from
		if err != nil {
			return err
		}
		w.servers[onBroker] = broker.Server
	case overRocketMQ:
		broker, err := servers.StartRocketMQ(ctx, servers.RocketMQOptions{})
		if err != nil {
			return err
		}
		w.servers[onBroker], w.servers[onNameServer] = broker.Server, broker.NameServer
	}
	return nil
}

// link makes url, which an instance uses, go through a new link.
func (w *world) link(instance int, to target, server *servers.Server, url *string) error {
	link, err := servers.NewLink(server.Addr())
	if err != nil {
		return err
	}
	*url = strings.Replace(*url, server.Addr(), link.Addr(), 1)
	w.links[instance][to] = append(w.links[instance][to], link)
	w.stops = append(w.stops, func() error { link.Close(); return nil })
	return nil
}

// settleBrokers waits until every queue is on disk. See [servers.RabbitMQ.Settle].
func (w *world) settleBrokers() error {
	if len(w.brokers) == 0 {
		return nil
	}
	// The dead-letter queue and one for each handler.
	queues := 6
	if w.Sagas {
		queues += sagaHandlers
	}
	if err := w.await("the queues", func() (bool, error) {
		names, err := w.brokers[0].Ctl(w.ctx, "list_queues", "name")
		return len(strings.Fields(names)) >= queues, err
	}); err != nil {
		return err
	}
	var settling errgroup.Group
	for _, broker := range w.brokers {
		settling.Go(func() error { return broker.Settle(w.ctx) })
	}
	return settling.Wait()
}

func (w *world) close() (err error) {
	if w.stage != nil {
		w.stage.close()
	}
	for _, stop := range slices.Backward(w.stops) {
		err = errors.Join(err, stop())
	}
	return err
}
