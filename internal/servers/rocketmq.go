//go:build unix

package servers

import (
	"bytes"
	"context"
	"errors"
	"fmt"
)

// RocketMQOptions changes how RocketMQ starts. The zero value works.
type RocketMQOptions struct {
	// Properties is appended to the broker's configuration. The last value of a key counts.
	Properties string
	// FullSpeed is for benchmarks. See [JavaProject.Command].
	FullSpeed bool
}

// A RocketMQ is one private broker, "broker-a" of "DefaultCluster", with its name server.
// Kill and Start act on the broker alone, and Stop on both.
type RocketMQ struct {
	*Server
	// NameServer can be killed and started too. It keeps no routes on disk, so after a
	// start it knows none until the broker registers again, within 10 seconds.
	NameServer *Server
}

// StartRocketMQ starts a broker that writes every message to disk before it answers, and creates no topic by itself.
func StartRocketMQ(ctx context.Context, opts RocketMQOptions) (*RocketMQ, error) {
	project, err := buildServer(ctx, "rocketmq")
	if err != nil {
		return nil, err
	}
	prepare := func(s *Server, class, properties string) error {
		s.env = []string{"ROCKETMQ_HOME=" + s.dir}
		s.argv = project.Command(s.dir, opts.FullSpeed, "-Drmq.logback.configurationFile=console.xml",
			"--add-opens=java.base/java.lang=ALL-UNNAMED", "--add-opens=java.base/java.nio=ALL-UNNAMED",
			"--add-opens=java.base/sun.nio.ch=ALL-UNNAMED", "--add-opens=java.base/jdk.internal.ref=ALL-UNNAMED",
			class, "-c", s.path("server.properties"))
		return s.write("server.properties", fmt.Sprintf("bindAddress=%s\nlistenPort=%s\n%s\n", loopback, s.ports[0], properties))
	}

	r := new(RocketMQ)
	r.NameServer, err = launch(ctx, "rocketmq-namesrv", JavaProgram, 1, func(s *Server) error {
		s.url = "rocketmq://" + s.Addr()
		s.ready = func(ctx context.Context) error {
			_, err := listBrokers(ctx, s.Addr())
			return err
		}
		return prepare(s, "org.apache.rocketmq.namesrv.NamesrvStartup", "")
	})
	if err != nil {
		return nil, err
	}
	// The broker always listens on a second port, two below the first.
	r.Server, err = launch(ctx, "rocketmq-broker", JavaProgram, 3, func(s *Server) error {
		s.url, s.helper = r.NameServer.url, r.NameServer
		s.ready = func(ctx context.Context) error { return r.registered(ctx, s.Addr()) }
		return prepare(s, "org.apache.rocketmq.broker.BrokerStartup", fmt.Sprintf(rocketMQProperties, r.Addr(), loopback)+opts.Properties)
	})
	if err != nil {
		return nil, errors.Join(err, r.NameServer.Stop())
	}
	return r, nil
}

// Addr is the host and port of the name server, as in the URL.
func (r *RocketMQ) Addr() string { return r.NameServer.Addr() }

// BrokerAddr is the host and port of the broker.
func (r *RocketMQ) BrokerAddr() string { return r.Server.Addr() }

// registered checks that clients can find the broker, unless the name server has been killed.
func (r *RocketMQ) registered(ctx context.Context, broker string) error {
	if !listening(r.Addr()) {
		return nil
	}
	brokers, err := listBrokers(ctx, r.Addr())
	if err == nil && !bytes.Contains(brokers, []byte(broker)) {
		return errors.New("the broker has not registered with the name server")
	}
	return err
}

func listBrokers(ctx context.Context, nameServer string) ([]byte, error) {
	const getBrokerClusterInfo = `{"code":106,"language":"GO"}`
	return exchange(ctx, nameServer, withLength([]byte(getBrokerClusterInfo)))
}

const rocketMQProperties = `namesrvAddr=%[1]s
brokerIP1=%[2]s
brokerIP2=%[2]s
brokerName=broker-a
registerNameServerPeriod=10000
flushDiskType=SYNC_FLUSH
autoCreateTopicEnable=false

# Above Millrace's largest message.
maxMessageSize=8388608

# With the defaults, an empty store takes gigabytes.
mappedFileSizeCommitLog=67108864
mappedFileSizeConsumeQueue=400000
maxHashSlotNum=50000
maxIndexNum=200000
timerWheelEnable=false

# Keep messages on a disk that is rather full. Above 90%%, the broker refuses writes whatever is set here.
diskMaxUsedSpaceRatio=95
cleanFileForciblyEnable=false

# On a busy machine, answer late rather than refuse.
brokerFastFailureEnable=false
osPageCacheBusyTimeOutMills=30000

# Ask a producer about its half message every second.
transactionTimeOut=1000
transactionCheckInterval=1000
transactionCheckMax=300
`
