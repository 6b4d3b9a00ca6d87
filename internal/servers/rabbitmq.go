//go:build unix

package servers

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"
)

// RabbitMQOptions changes how a broker starts. The zero value works.
type RabbitMQOptions struct {
	// TLS adds a second listener, which speaks TLS.
	TLS bool
	// Config is appended to rabbitmq.conf.
	Config string
	// Advanced is the content of advanced.config, for settings that rabbitmq.conf cannot express.
	Advanced string
	// Plugins are enabled from the start.
	Plugins []string
}

// A RabbitMQ is one private broker node.
type RabbitMQ struct {
	*Server
	// Node is the Erlang node's name.
	Node string
	// TLSURL is the amqps URL, if the TLS option was set.
	TLSURL string
	// CAFile holds the TLS listener's self-signed certificate, for 127.0.0.1 and localhost.
	CAFile string
}

// startEPMD starts the port mapper that the nodes of one cluster share. Left to itself, a node would start it as a daemon that outlives it.
// Its directory has the cluster's cookie.
func startEPMD(ctx context.Context) (*Server, error) {
	return launch(ctx, "epmd", RabbitMQProgram, 1, func(s *Server) error {
		s.argv = []string{companion(s.program, "epmd"), "-address", loopback, "-port", s.ports[0].String()}
		s.ready = func(context.Context) error { return nil } // listening is enough
		return s.write(cookieFile, rand.Text())
	})
}

const cookieFile = ".erlang.cookie"

// StartRabbitMQ starts a broker with the user guest.
func StartRabbitMQ(ctx context.Context, opts RabbitMQOptions) (*RabbitMQ, error) {
	epmd, err := startEPMD(ctx)
	if err != nil {
		return nil, err
	}
	r := new(RabbitMQ)
	if err := r.launch(ctx, epmd, opts); err != nil {
		return nil, errors.Join(err, epmd.Stop())
	}
	r.helper = epmd
	return r, nil
}

func (r *RabbitMQ) launch(ctx context.Context, epmd *Server, opts RabbitMQOptions) error {
	_, err := launch(ctx, "rabbitmq", RabbitMQProgram, 3, func(s *Server) error {
		r.Server = s
		return r.prepare(epmd, opts)
	})
	return err
}

func (r *RabbitMQ) prepare(epmd *Server, opts RabbitMQOptions) error {
	plain, secure, distribution := r.ports[0], r.ports[1], r.ports[2]
	r.Node = "rabbit" + plain.String() + "@localhost"
	r.url = "amqp://guest:guest@" + plain.addr() + "/"
	r.argv = []string{r.program}
	r.env = []string{
		"PATH=" + filepath.Dir(r.program) + ":" + os.Getenv("PATH"), // the build's own Erlang first
		"LC_ALL=C.UTF-8",
		"ERL_EPMD_PORT=" + epmd.ports[0].String(),
		// Schedulers that spin, or are pinned to a core, starve the tests on a small machine.
		"ERL_AFLAGS=-start_epmd false -kernel inet_dist_use_interface {127,0,0,1} +sbwt none +sbwtdcpu none +sbwtdio none",
		"RABBITMQ_SCHEDULER_BIND_TYPE=u",
		"RABBITMQ_NODENAME=" + r.Node,
		"RABBITMQ_DIST_PORT=" + distribution.String(),
		"RABBITMQ_CONFIG_FILE=" + r.path("rabbitmq.conf"),
		"RABBITMQ_ADVANCED_CONFIG_FILE=" + r.path("advanced.config"),
		"RABBITMQ_CONF_ENV_FILE=" + r.path("rabbitmq-env.conf"),
		"RABBITMQ_ENABLED_PLUGINS_FILE=" + r.path("plugins"),
		"RABBITMQ_MNESIA_BASE=" + r.path("data"),
		"RABBITMQ_LOG_BASE=" + r.dir,
		"RABBITMQ_LOGS=-",
	}
	r.ready = func(context.Context) error {
		if opts.TLS && !listening(secure.addr()) {
			return errors.New("the TLS listener is not up")
		}
		conn, err := amqp.Dial(r.url)
		if err != nil {
			return err
		}
		return conn.Close()
	}

	config := "listeners.tcp.1 = " + plain.addr() + "\ndistribution.listener.interface = " + loopback + "\n"
	if opts.TLS {
		r.TLSURL = "amqps://guest:guest@" + secure.addr() + "/"
		r.CAFile = r.path("cert.pem")
		if err := writeCertificate(r.CAFile, r.path("key.pem")); err != nil {
			return err
		}
		config += fmt.Sprintf(tlsConfig, secure.addr(), r.CAFile, r.path("key.pem"))
	}
	return errors.Join(
		r.write("rabbitmq.conf", config+opts.Config+"\n"),
		r.write("advanced.config", cmp.Or(opts.Advanced, "[].")+"\n"),
		r.write("plugins", "["+strings.Join(opts.Plugins, ",")+"].\n"),
		os.Link(epmd.path(cookieFile), r.path(cookieFile)),
	)
}

const tlsConfig = `listeners.ssl.1 = %s
ssl_options.certfile = %s
ssl_options.keyfile = %s
`

// Ctl runs rabbitmqctl against this node and returns what it printed. For example,
// "set_vm_memory_high_watermark", "0" raises the memory alarm, and "0.4" clears it.
func (r *RabbitMQ) Ctl(ctx context.Context, args ...string) (string, error) {
	return r.tool(ctx, "rabbitmqctl", args...)
}

// Wipe kills a node that has no peers, and starts it on an empty disk.
func (r *RabbitMQ) Wipe(ctx context.Context) error {
	r.Kill()
	if err := os.RemoveAll(r.path("data")); err != nil {
		return err
	}
	return r.Start(ctx)
}

// Log returns the end of what the node has logged since it was last started.
func (r *RabbitMQ) Log() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.running == nil {
		return ""
	}
	return r.running.output.String()
}

// Settle waits until the quorum queues declared so far can survive a kill. RabbitMQ
// records a new one on disk only a moment after declaring it; killed before that, the
// queue comes back without a leader and without the messages it had confirmed.
func (r *RabbitMQ) Settle(ctx context.Context) error {
	_, err := r.Ctl(ctx, "eval", "[dets:sync(Table) || Table <- dets:all()].")
	return err
}

func (r *RabbitMQ) tool(ctx context.Context, name string, args ...string) (string, error) {
	return r.run(ctx, append([]string{companion(r.program, name), "--silent"}, args...)...)
}
