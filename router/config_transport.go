package router

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/millrace-go/millrace/backends/amqp"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/yamlconf"
)

const (
	maxPartitions = 1024
	maxReplicas   = 100
)

// Bus returns the database that the service shares with others as its SQL transport, if it has one.
func (t TransportConfig) Bus() (bus DatabaseConfig, ok bool) {
	if cmp.Or(t.Kind, kindSQL) != kindSQL || t.DSN == "" {
		return bus, false
	}
	return DatabaseConfig{Driver: t.Driver, DSN: t.DSN, Schema: t.Schema}, true
}

// nodes returns all of the broker's URLs.
func (t TransportConfig) nodes() []string {
	if t.URL == "" {
		return t.URLs
	}
	return append([]string{t.URL}, t.URLs...)
}

func (k *configCheck) transport(t TransportConfig) TransportConfig {
	if t.Kind == "" && (t.URL != "" || len(t.URLs) > 0 || k.file.Has("transport.url") || k.file.Has("transport.urls")) {
		k.fail("transport.kind", "is required beside a broker's URL: write one of %s to use the broker, or sql to ignore it", strings.Join(transportKinds[1:], ", "))
	}
	// A program may link a transport of its own. A kind that is also the URL's scheme is no typing mistake.
	if nodes := t.nodes(); t.Kind == "" || len(nodes) == 0 || !hasScheme(nodes[0], t.Kind) {
		if k.choice("transport.kind", &t.Kind, transportKinds); !slices.Contains(transportKinds, t.Kind) {
			t.Kind = kindSQL // so that this one mistake is one problem
		}
	}
	if t.Kind != kindSQL {
		k.unused = append(k.unused, "transport.driver", "transport.dsn", "transport.schema")
		t.Driver, t.DSN, t.Schema = "", "", ""
		return k.broker(t)
	}
	k.unused = append(k.unused, "transport.url", "transport.urls", "transport.tls", "transport.queue_type", "transport.partitions", "transport.replicas")
	if t.Driver != "" || t.DSN != "" {
		k.driver("transport.driver", t.Driver)
		k.require(t.DSN != "", "transport.dsn", "is required for a shared bus: set it, or remove driver and dsn to use the service's own database")
	}
	if err := sqldb.CheckSchema(sqldb.Dialect(t.Driver), t.Schema); err != nil {
		k.fail("transport.schema", "%s", err)
	}
	k.require(t.Schema == "" || t.Driver != "" || t.DSN != "", "transport.schema", "is for a shared bus: for the service's own database, set database.schema")
	return TransportConfig{Kind: t.Kind, Driver: t.Driver, DSN: t.DSN, Schema: t.Schema}
}

func (k *configCheck) broker(t TransportConfig) TransportConfig {
	node := func(key, url string) {
		k.serverURL(key, url, t.Kind)
		// A linked transport checks its own TLS settings, but never sees an empty section.
		wantsTLS := t.Kind == kindAMQP && t.TLS != TLSConfig{} || t.TLS == TLSConfig{} && k.file.Has("transport.tls")
		k.require(!wantsTLS || !slices.Contains(transportKinds, t.Kind) || !strings.HasPrefix(url, t.Kind+"://"), key,
			"would connect without TLS: use %ss://, or remove transport.tls", t.Kind)
	}
	t.URLs = slices.Clone(t.URLs)
	for i, url := range t.URLs {
		node(yamlconf.Index("transport.urls", i), url)
	}
	switch {
	case t.URL != "":
		node("transport.url", t.URL)
	case len(t.URLs) > 0:
		t.URL, t.URLs = t.URLs[0], t.URLs[1:]
	case t.Kind == kindAMQP:
		k.fail("transport.url", "is required when kind is amqp: write amqp://USER:PASSWORD@HOST:5672/")
	default:
		k.fail("transport.url", "is required when kind is %s: write %[1]s://HOST:PORT", t.Kind)
	}
	for i, path := range []string{t.TLS.CA, t.TLS.Cert, t.TLS.Key} {
		k.require(!isPEM(path), "transport.tls."+[]string{"ca", "cert", "key"}[i], "holds PEM text: save it to a file, and give that file's path")
	}
	k.require(t.TLS.Cert == "" || t.TLS.Key != "", "transport.tls.key", "is required with cert: name the certificate's private key file")
	k.require(t.TLS.Key == "" || t.TLS.Cert != "", "transport.tls.cert", "is required with key: name the key's certificate file")
	if isLinked(t.Kind) {
		k.unused, t.QueueType = append(k.unused, "transport.queue_type"), ""
		k.count("transport.partitions", &t.Partitions, 0, maxPartitions)
		k.count("transport.replicas", &t.Replicas, 0, maxReplicas)
		return t
	}
	k.unused, t.Partitions, t.Replicas = append(k.unused, "transport.partitions", "transport.replicas"), 0, 0
	k.choice("transport.queue_type", &t.QueueType, amqp.Choices("queue_type"))
	return t
}

func (k *configCheck) topics(c Config) map[string]TopicConfig {
	if c.Transport.Kind == kindSQL {
		k.unused = append(k.unused, "topics")
		return nil
	}
	topics := maps.Clone(c.Topics)
	for _, name := range slices.Sorted(maps.Keys(topics)) {
		t, key := topics[name], yamlconf.Join("topics", name)
		k.name(key, "topic", name)
		if isLinked(c.Transport.Kind) {
			k.unused = append(k.unused, key+".exchange", key+".exchange_type", key+".routing_key")
			topics[name] = TopicConfig{Name: t.Name, Existing: t.Existing, Compacted: t.Compacted && c.Transport.Kind == "kafka"}
			continue
		}
		k.unused = append(k.unused, key+".name", key+".compacted")
		topics[name] = topicOnAMQP(t.onAMQP().Resolve(name, k.under(key)))
	}
	return topics
}

// under records a backend's problems with the keys of one section.
func (k *configCheck) under(section string) amqp.Problems {
	return func(key, text string) { k.fail(section+"."+key, "%s", text) }
}

func (k *configCheck) queue(key string, q QueueConfig, transport TransportConfig) QueueConfig {
	if transport.Kind != kindAMQP {
		k.unused = append(k.unused, key)
		return QueueConfig{}
	}
	positive(k, key+".ttl", &q.TTL, 0) // only here is a zero in the file told from no value
	positive(k, key+".max_length", &q.MaxLength, 0)
	positive(k, key+".delivery_limit", &q.DeliveryLimit, 0)
	return QueueConfig(amqp.Queue(q).Resolve(transport.QueueType, k.under(key)))
}

func (k *configCheck) group(key string, g GroupConfig, transport TransportConfig) GroupConfig {
	if !isLinked(transport.Kind) {
		k.unused = append(k.unused, key)
		return GroupConfig{}
	}
	return g
}

func (k *configCheck) distinctQueues(handlers map[string]HandlerConfig) {
	owners := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(handlers)) {
		key, queue := yamlconf.Join("handlers", name), handlers[name].Queue.Name
		k.require(queue == "" || owners[queue] == "", key+".queue.name",
			"is also the queue of %s, so each would miss messages: give each handler its own", owners[queue])
		owners[queue] = key
	}
}
