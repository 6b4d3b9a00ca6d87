//go:build unix

package servers

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
)

// KafkaOptions changes how Kafka starts. The zero value works.
type KafkaOptions struct {
	// Fsync writes every message to disk before it is acknowledged.
	Fsync bool
	// TLS adds a second listener, which speaks TLS and requires SASL: PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512.
	TLS bool
	// ClientCertificates makes the TLS listener also require the certificate in [Kafka.CertFile].
	ClientCertificates bool
	// Properties is appended to server.properties. The last value of a key counts.
	Properties string
	// FullSpeed is for benchmarks. See [JavaProject.Command].
	FullSpeed bool
}

// A Kafka is one private node, which is both broker and controller.
type Kafka struct {
	*Server

	// The fields below are set with the TLS option.

	// TLSAddr is the host and port of the TLS listener.
	TLSAddr string
	// User and Password work with every SASL mechanism.
	User, Password string
	// CAFile holds the TLS listener's self-signed certificate, for 127.0.0.1 and localhost.
	CAFile string
	// CertFile and KeyFile hold the only client certificate that the TLS listener trusts.
	CertFile, KeyFile string
}

// StartKafka starts a node that creates no topic by itself.
func StartKafka(ctx context.Context, opts KafkaOptions) (*Kafka, error) {
	if opts.ClientCertificates && !opts.TLS {
		return nil, errors.New("start kafka: ClientCertificates needs TLS")
	}
	project, err := buildServer(ctx, "kafka")
	if err != nil {
		return nil, err
	}
	k := new(Kafka)
	_, err = launch(ctx, "kafka", JavaProgram, 3, func(s *Server) error {
		k.Server = s
		return k.prepare(ctx, project, opts)
	})
	return k, err
}

func (k *Kafka) prepare(ctx context.Context, project JavaProject, opts KafkaOptions) error {
	const quiet, file = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "server.properties"
	plain, secure, controller := k.ports[0], k.ports[1], k.ports[2]
	k.url = "kafka://" + plain.addr()
	k.argv = project.Command(k.dir, opts.FullSpeed, quiet, "kafka.Kafka", file)
	k.ready = func(ctx context.Context) error {
		if opts.TLS && !listening(secure.addr()) {
			return errors.New("the TLS listener is not up")
		}
		// ApiVersions, version 0, request 1, with no client id. Kafka answers only once it has recovered.
		_, err := exchange(ctx, plain.addr(), []byte{0, 18, 0, 0, 0, 0, 0, 1, 0, 0})
		return err
	}

	format := project.Command(k.dir, false, quiet, "kafka.tools.StorageTool", "format", "--config", file, "--cluster-id", rand.Text()[:21]+"A")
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
			format = append(format, "--add-scram", fmt.Sprintf("%s=[name=%s,password=%s]", mechanism, k.User, k.Password))
		}
	}
	if opts.ClientCertificates {
		extra += "listener.name.sasl_ssl.ssl.client.auth=required\n"
	}
	if err := k.write(file, fmt.Sprintf(kafkaProperties, listeners, controller.addr(), k.path("data"))+extra+opts.Properties+"\n"); err != nil {
		return err
	}
	_, err := k.run(ctx, format...)
	return err
}

const kafkaProperties = `node.id=1
process.roles=broker,controller
listeners=%[1]s,CONTROLLER://%[2]s
advertised.listeners=%[1]s
controller.listener.names=CONTROLLER
controller.quorum.voters=1@%[2]s
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL
log.dirs=%[3]s
auto.create.topics.enable=false

# Above Millrace's largest message.
message.max.bytes=8388608

offsets.topic.replication.factor=1
offsets.topic.num.partitions=2
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=500

# A start waits for a few heartbeats. After a kill, it also waits for the old session to end.
broker.heartbeat.interval.ms=250
broker.session.timeout.ms=6000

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
