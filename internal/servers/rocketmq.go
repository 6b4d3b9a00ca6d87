//go:build unix

package servers

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sync/errgroup"
)

// RocketMQOptions changes how RocketMQ starts. The zero value works.
type RocketMQOptions struct {
	// Brokers is the number of brokers, each a master with no replica. Default 1.
	Brokers int
	// Links puts each broker behind a [Link], whose address it gives to the name server.
	// A broker registers the port that it listens on, so the links listen on 127.0.0.2, which macOS needs as an alias.
	Links bool
	// Properties is appended to each broker's configuration. The last value of a key counts.
	Properties string
	// FullSpeed is for benchmarks. See [JavaProject.Command].
	FullSpeed bool
}

// A RocketMQ is a name server and the private brokers of "DefaultCluster".
// Kill and Start act on the first broker alone, and Stop on all.
type RocketMQ struct {
	*Server
	Brokers []*RocketMQBroker
	// NameServer can be killed and started too. It keeps no routes on disk, so after a
	// start it knows none until the brokers register again, within 10 seconds.
	NameServer *Server

	project JavaProject
	opts    RocketMQOptions
}

// A RocketMQBroker can be killed, started and wiped.
type RocketMQBroker struct {
	*Server
	// Name is "broker-a", "broker-b", and so on.
	Name string
	// Link is set with the option Links. It carries the clients' connections, and not the broker's own to the name server.
	Link *Link
}

// StartRocketMQ starts brokers that write every message to disk before they answer, and create no topic by themselves.
func StartRocketMQ(ctx context.Context, opts RocketMQOptions) (*RocketMQ, error) {
	project, err := buildServer(ctx, "rocketmq")
	if err != nil {
		return nil, err
	}
	r := &RocketMQ{project: project, opts: opts}
	r.NameServer, err = launch(ctx, "rocketmq-namesrv", JavaProgram, 1, func(s *Server) error {
		s.url = "rocketmq://" + s.Addr()
		s.ready = func(ctx context.Context) error {
			_, err := listBrokers(ctx, s.Addr())
			return err
		}
		return r.prepare(s, "org.apache.rocketmq.namesrv.NamesrvStartup", "")
	})
	if err != nil {
		return nil, err
	}
	var starting errgroup.Group
	for i := range max(opts.Brokers, 1) {
		b := &RocketMQBroker{Name: fmt.Sprintf("broker-%c", 'a'+i)}
		r.Brokers = append(r.Brokers, b)
		starting.Go(func() error { return r.launchBroker(ctx, b) })
	}
	if err := starting.Wait(); err != nil {
		return nil, errors.Join(err, r.Stop())
	}
	r.Server = r.Brokers[0].Server
	return r, nil
}

func (r *RocketMQ) launchBroker(ctx context.Context, b *RocketMQBroker) (err error) {
	// A broker always listens on a second port, two below the first.
	b.Server, err = launch(ctx, "rocketmq-broker", JavaProgram, 3, func(s *Server) (err error) {
		public := s.ports[0]
		if r.opts.Links {
			public.host = "127.0.0.2"
			if err := public.reserve(); err != nil {
				return err
			}
			if b.Link, err = linkOn(public, s.Addr()); err != nil {
				return err
			}
		}
		s.url = r.NameServer.url
		s.ready = func(ctx context.Context) error { return r.registered(ctx, public.addr()) }
		return r.prepare(s, "org.apache.rocketmq.broker.BrokerStartup", fmt.Sprintf(rocketMQProperties, r.Addr(), public.host, b.Name)+r.opts.Properties)
	})
	return err
}

func (r *RocketMQ) prepare(s *Server, class, properties string) error {
	s.env = []string{"ROCKETMQ_HOME=" + s.dir}
	s.argv = r.project.Command(s.dir, r.opts.FullSpeed, "-Drmq.logback.configurationFile=console.xml",
		"--add-opens=java.base/java.lang=ALL-UNNAMED", "--add-opens=java.base/java.nio=ALL-UNNAMED",
		"--add-opens=java.base/sun.nio.ch=ALL-UNNAMED", "--add-opens=java.base/jdk.internal.ref=ALL-UNNAMED",
		class, "-c", s.path("server.properties"))
	return s.write("server.properties", fmt.Sprintf("bindAddress=%s\nlistenPort=%s\n%s\n", loopback, s.ports[0], properties))
}

// Addr is the host and port of the name server, as in the URL.
func (r *RocketMQ) Addr() string { return r.NameServer.Addr() }

// Stop ends the brokers, their links and the name server for good.
func (r *RocketMQ) Stop() (err error) {
	for _, b := range r.Brokers {
		if err = errors.Join(err, b.Stop()); b.Link != nil {
			b.Link.Close()
		}
	}
	return errors.Join(err, r.NameServer.Stop())
}

// Wipe kills the broker, and starts it on an empty disk: with no message, topic, group or offset.
func (b *RocketMQBroker) Wipe(ctx context.Context) error {
	b.Kill()
	if err := os.RemoveAll(b.path("store")); err != nil {
		return err
	}
	return b.Start(ctx)
}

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
brokerName=%[3]s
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
