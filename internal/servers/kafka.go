//go:build unix

package servers

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

// KafkaOptions changes how Kafka starts. The zero value works.
type KafkaOptions struct {
	// Fsync writes every message to disk before it is acknowledged.
	Fsync bool
	// TLS adds a second listener, which speaks TLS and requires SASL: PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512.
	TLS bool
	// ClientCertificates makes the TLS listener also require the certificate in [Kafka.CertFile].
	ClientCertificates bool
	// Links is the length of [Kafka.Links].
	Links int
	// Properties is appended to server.properties. The last value of a key counts.
	Properties string
	// FullSpeed is for benchmarks. See [JavaProject.Command].
	FullSpeed bool
}

// A Kafka is one private node, which is both broker and controller.
type Kafka struct {
	*Server
	// Links are further ways in. A client that starts at one reaches every node through that node's link with the same index.
	Links []*Link

	// The fields below are set with the TLS option.

	// TLSAddr is the host and port of the TLS listener.
	TLSAddr string
	// User and Password work with every SASL mechanism.
	User, Password string
	// CAFile holds the TLS listener's self-signed certificate, for 127.0.0.1 and localhost.
	CAFile string
	// CertFile and KeyFile hold the only client certificate that the TLS listener trusts.
	CertFile, KeyFile string

	id         int
	controller port
	formatter  []string // a command line
}

// A KafkaCluster is three nodes, each both broker and controller. It works while one is down.
type KafkaCluster struct{ Nodes []*Kafka }

// StartKafka starts a node that creates no topic by itself.
func StartKafka(ctx context.Context, opts KafkaOptions) (*Kafka, error) {
	c, err := startKafkaNodes(ctx, 1, opts)
	if err != nil {
		return nil, err
	}
	return c.Nodes[0], nil
}

// StartKafkaCluster starts three nodes with the same options.
func StartKafkaCluster(ctx context.Context, opts KafkaOptions) (*KafkaCluster, error) {
	return startKafkaNodes(ctx, 3, opts)
}

func startKafkaNodes(ctx context.Context, nodes int, opts KafkaOptions) (*KafkaCluster, error) {
	if opts.ClientCertificates && !opts.TLS {
		return nil, errors.New("start kafka: ClientCertificates needs TLS")
	}
	project, err := buildServer(ctx, "kafka")
	if err != nil {
		return nil, err
	}
	controllers, err := reservePorts(nodes)
	if err != nil {
		return nil, err
	}
	c, clusterID := new(KafkaCluster), newClusterID()
	var voters []string
	for i, controller := range controllers {
		c.Nodes = append(c.Nodes, &Kafka{id: i + 1, controller: controller})
		voters = append(voters, fmt.Sprintf("%d@%s", i+1, controller.addr()))
	}
	err = c.together(ctx, func(ctx context.Context, k *Kafka) error {
		_, err := launch(ctx, "kafka", JavaProgram, 2+opts.Links, func(s *Server) error {
			k.Server = s
			if err := k.prepare(project, voters, opts); err != nil {
				return err
			}
			return k.format(ctx, clusterID)
		})
		return err
	})
	if err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}

// together is for starting, because a node waits until most of its peers are up.
func (c *KafkaCluster) together(ctx context.Context, do func(context.Context, *Kafka) error) error {
	all, ctx := errgroup.WithContext(ctx)
	for _, k := range c.Nodes {
		all.Go(func() error { return do(ctx, k) })
	}
	return all.Wait()
}

// Wipe kills every node, and starts a new, empty cluster at the same addresses.
func (c *KafkaCluster) Wipe(ctx context.Context) error {
	for _, k := range c.Nodes {
		k.Kill()
	}
	clusterID := newClusterID()
	return c.together(ctx, func(ctx context.Context, k *Kafka) error {
		if err := k.format(ctx, clusterID); err != nil {
			return err
		}
		return k.Start(ctx)
	})
}

// Stop ends every node for good and removes its data.
func (c *KafkaCluster) Stop() (err error) {
	for _, k := range c.Nodes {
		err = errors.Join(err, k.Stop())
	}
	return err
}

// Wipe is [KafkaCluster.Wipe] for a node that has no peers.
func (k *Kafka) Wipe(ctx context.Context) error { return (&KafkaCluster{[]*Kafka{k}}).Wipe(ctx) }

// Stop ends the node and its links for good, and removes its data.
func (k *Kafka) Stop() error {
	for _, link := range k.Links {
		link.Close()
	}
	defer release(k.controller)
	return k.Server.Stop()
}

func newClusterID() string { return rand.Text()[:21] + "A" }

// format gives the node an empty disk.
func (k *Kafka) format(ctx context.Context, clusterID string) error {
	if err := os.RemoveAll(k.path("data")); err != nil {
		return err
	}
	_, err := k.run(ctx, slices.Concat(k.formatter, []string{"--cluster-id", clusterID})...)
	return err
}

func (k *Kafka) prepare(project JavaProject, voters []string, opts KafkaOptions) error {
	const quiet, file = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "server.properties"
	plain, secure := k.ports[0], k.ports[1]
	k.url = "kafka://" + plain.addr()
	k.argv = project.Command(k.dir, opts.FullSpeed, quiet, "kafka.Kafka", file)
	k.formatter = project.Command(k.dir, false, quiet, "kafka.tools.StorageTool", "format", "--config", file)
	k.ready = func(ctx context.Context) error {
		if opts.TLS && !listening(secure.addr()) {
			return errors.New("the TLS listener is not up")
		}
		// ApiVersions, version 0, request 1, with no client id. Kafka answers only once it has recovered.
		_, err := exchange(ctx, plain.addr(), []byte{0, 18, 0, 0, 0, 0, 0, 1, 0, 0})
		return err
	}

	listeners, extra := "PLAINTEXT://"+plain.addr(), ""
	if opts.Fsync {
		extra += "log.flush.interval.messages=1\n"
	}
	if opts.TLS {
		k.TLSAddr, k.User, k.Password = secure.addr(), "millrace", rand.Text()
		k.CAFile, k.CertFile, k.KeyFile = k.path("cert.pem"), k.path("client-cert.pem"), k.path("client-key.pem")
		if err := errors.Join(writeCertificate(k.CAFile, k.path("keystore.pem")), writeCertificate(k.CertFile, k.KeyFile)); err != nil {
			return err
		}
		listeners += ",SASL_SSL://" + k.TLSAddr
		extra += fmt.Sprintf(kafkaTLSProperties, k.CertFile, k.User, k.Password)
		for _, mechanism := range []string{"SCRAM-SHA-256", "SCRAM-SHA-512"} {
			k.formatter = append(k.formatter, "--add-scram", fmt.Sprintf("%s=[name=%s,password=%s]", mechanism, k.User, k.Password))
		}
	}
	if opts.ClientCertificates {
		extra += "listener.name.sasl_ssl.ssl.client.auth=required\n"
	}
	// Each link has a listener of its own, because Kafka tells a client the addresses of the listener that it came through.
	advertised, protocols := listeners, ""
	for i, behind := range k.ports[2:] {
		link, err := NewLink(behind.addr())
		if err != nil {
			return err
		}
		k.Links = append(k.Links, link)
		listeners += fmt.Sprintf(",LINK%d://%s", i, behind.addr())
		advertised += fmt.Sprintf(",LINK%d://%s", i, link.Addr())
		protocols += fmt.Sprintf(",LINK%d:PLAINTEXT", i)
	}
	return k.write(file, fmt.Sprintf(kafkaProperties,
		k.id, listeners, k.controller.addr(), advertised, strings.Join(voters, ","), protocols, k.path("data"), len(voters))+extra+opts.Properties+"\n")
}

const kafkaProperties = `node.id=%d
process.roles=broker,controller
listeners=%s,CONTROLLER://%s
advertised.listeners=%s
controller.listener.names=CONTROLLER
controller.quorum.voters=%s
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL%s
log.dirs=%s
auto.create.topics.enable=false

# Above Millrace's largest message.
message.max.bytes=8388608

offsets.topic.replication.factor=%d
offsets.topic.num.partitions=2
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=500

# A start waits for a few heartbeats. After a kill, it also waits for the old session to end.
broker.heartbeat.interval.ms=250
broker.session.timeout.ms=6000
# On a busy machine, the peers of a node may start much later.
initial.broker.registration.timeout.ms=180000

# The default takes 128 MiB of the heap.
log.cleaner.dedupe.buffer.size=4194304
`

const kafkaTLSProperties = `ssl.keystore.type=PEM
ssl.keystore.location=keystore.pem
ssl.truststore.type=PEM
ssl.truststore.location=%s
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
listener.name.sasl_ssl.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_%s="%s";
listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
`
