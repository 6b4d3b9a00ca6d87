//go:build unix

package main

import (
	"strings"

	"github.com/millrace-go/millrace/internal/servers"
)

// A setting is the servers that a scenario runs on.
type setting struct {
	driver    string
	transport *transport
}

func (s setting) String() string {
	return s.transport.name + " on " + map[string]string{"mysql": "MariaDB", "postgres": "PostgreSQL"}[s.driver]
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
type world struct {
	*stage
	broker  broker
	servers map[target][]*servers.Server
	links   [instances]map[target][]*servers.Link // one for each of the target's servers
}

func startDatabase(t tester, driver string) *servers.Server {
	if driver == "mysql" {
		return started(servers.StartMySQL(t.Context()))(t)
	}
	// A crash makes PostgreSQL forget the free space that it has found since its last checkpoint, until its next vacuum.
	// Crashes come every few minutes here, so those two must come more often, or the files only grow.
	return started(servers.StartPostgres(t.Context(), "--checkpoint_timeout=30s", "--autovacuum_naptime=10s"))(t)
}

// newWorld returns when the service is running.
func newWorld(t tester, set setting, s spec, accounts int) *world {
	database, redis := startDatabase(t, set.driver), started(servers.StartRedis(t.Context()))(t)
	b := set.transport.start(t)
	w := &world{broker: b, servers: map[target][]*servers.Server{onDatabase: {database}, onRedis: {redis}, onBroker: b.nodes, onNameServer: {b.nameServer}}}
	s.Service, s.Driver, s.DSN, s.Redis, s.Brokers = "shop", set.driver, database.URL(), redis.URL(), b.urls
	w.stage = newStage(t, s)
	for i, in := range w.instances {
		w.links[i] = map[target][]*servers.Link{}
		in.spec.DSN, in.spec.Redis = w.link(i, onDatabase)[0], w.link(i, onRedis)[0]
		if b.reach != nil {
			in.spec.Brokers, w.links[i][onBroker] = b.reach(i)
		} else {
			in.spec.Brokers = w.link(i, onBroker)
		}
	}
	w.open(accounts)
	w.settle()
	return w
}

// link returns the URLs by which an instance reaches the target's servers through new links.
func (w *world) link(instance int, to target) (urls []string) {
	for _, server := range w.servers[to] {
		link, err := servers.NewLink(server.Addr())
		w.must(err)
		w.t.Cleanup(link.Close)
		w.links[instance][to] = append(w.links[instance][to], link)
		urls = append(urls, strings.Replace(server.URL(), server.Addr(), link.Addr(), 1))
	}
	return urls
}

func (w *world) settle() {
	if w.broker.settle != nil {
		w.broker.settle(w)
	}
}
