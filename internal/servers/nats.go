//go:build unix

package servers

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/millrace-go/millrace/internal/timing"
)

// natsVersion is the newest that builds with the Go version in go.mod. Debian's server is too old.
const natsVersion = "v2.15.3"

// NATSOptions changes how NATS starts. The zero value works.
type NATSOptions struct {
	// TLS makes the server require TLS, with the certificate in [NATS.CAFile].
	TLS bool
	// Config is appended to the server's config file.
	Config string
}

// A NATS is one private server with JetStream. It syncs to disk as seldom as it does by default.
type NATS struct {
	*Server
	// CAFile holds the server's self-signed certificate, if it has the TLS option.
	CAFile string
}

// StartNATS starts a single server.
func StartNATS(ctx context.Context, opts NATSOptions) (*NATS, error) {
	program, err := buildNATS(ctx)
	if err != nil {
		return nil, fmt.Errorf("build nats-server: %w", err)
	}
	n := new(NATS)
	n.Server, err = launch(ctx, "nats", program, 2, func(s *Server) error {
		s.url, s.argv = "nats://"+s.Addr(), []string{s.program, "-c", s.path("nats.conf")}
		s.ready = func(ctx context.Context) error { return natsHealth(ctx, s, "?js-enabled-only=true") }
		if opts.TLS {
			n.CAFile = s.path("cert.pem")
			if err := writeCertificate(n.CAFile, s.path("key.pem")); err != nil {
				return err
			}
			opts.Config += fmt.Sprintf("\ntls {cert_file: %q, key_file: %q}", n.CAFile, s.path("key.pem"))
		}
		// The payload is above Millrace's largest message.
		return s.write("nats.conf", fmt.Sprintf("listen: %q\nhttp: %q\nmax_payload: 8MB\njetstream {store_dir: %q}\n%s\n",
			s.Addr(), s.ports[1].addr(), s.path("data"), opts.Config))
	})
	return n, err
}

// Wipe kills the server, and starts it again with no data.
func (n *NATS) Wipe(ctx context.Context) error {
	if err := n.erase(); err != nil {
		return err
	}
	return n.Start(ctx)
}

func (n *NATS) erase() error {
	n.Kill()
	return os.RemoveAll(n.path("data"))
}

// A NATSCluster is three nodes, named n0 to n2.
type NATSCluster struct{ Nodes []*NATS }

// StartNATSCluster starts the nodes and joins them. With advertise they tell clients of each other, so a client can go around a [Link].
func StartNATSCluster(ctx context.Context, advertise bool) (*NATSCluster, error) {
	ports, err := reservePorts(3)
	if err != nil {
		return nil, err
	}
	c, routes := new(NATSCluster), ""
	for _, p := range ports {
		routes += fmt.Sprintf("%q\n", "nats://"+p.addr())
	}
	for i, p := range ports {
		node, err := StartNATS(ctx, NATSOptions{
			Config: fmt.Sprintf("server_name: n%d\ncluster {name: millrace, listen: %q, no_advertise: %t, routes: [%s]}", i, p.addr(), !advertise, routes),
		})
		if err != nil {
			release(ports[i:]...)
			return nil, errors.Join(err, c.Stop())
		}
		node.ports, c.Nodes = append(node.ports, p), append(c.Nodes, node)
	}
	if err := c.Settle(ctx); err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}

// Settle waits until every node knows the leader, and has caught up.
func (c *NATSCluster) Settle(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	for _, node := range c.Nodes {
		for err := natsHealth(ctx, node.Server, ""); err != nil; err = natsHealth(ctx, node.Server, "") {
			if timing.Sleep(ctx, 50*time.Millisecond) != nil {
				return errors.Join(ctx.Err(), err)
			}
		}
	}
	return nil
}

// Wipe kills the nodes, and starts them again with no data.
func (c *NATSCluster) Wipe(ctx context.Context) (err error) {
	for _, node := range c.Nodes {
		err = errors.Join(err, node.erase())
	}
	for _, node := range c.Nodes {
		err = errors.Join(err, node.Start(ctx))
	}
	if err != nil {
		return err
	}
	return c.Settle(ctx)
}

// Stop ends every node for good and removes its data.
func (c *NATSCluster) Stop() (err error) {
	for _, node := range c.Nodes {
		err = errors.Join(err, node.Stop())
	}
	return err
}

func natsHealth(ctx context.Context, s *Server, query string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+s.ports[1].addr()+"/healthz"+query, nil)
	if err != nil {
		return err
	}
	request.Close = true
	answer, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer answer.Body.Close()
	if answer.StatusCode != http.StatusOK {
		return errors.New("its health is " + answer.Status)
	}
	return nil
}

// buildNATS installs the server in the user's cache directory, once. That adds nothing to any go.mod.
func buildNATS(ctx context.Context) (Program, error) {
	cache, err := os.UserCacheDir()
	dir := filepath.Join(cache, "millrace", "nats-server-"+natsVersion)
	program := Program{Package: "nats-server", variable: "MILLRACE_NATS", places: []string{filepath.Join(dir, "nats-server")}}
	if err != nil || os.Getenv(program.variable) != "" {
		return program, err
	}
	lock, err := lockFile(ctx, filepath.Join(dir, "lock"))
	if err != nil {
		return program, err
	}
	defer lock.Close()
	if !exists(program.places[0]) {
		cmd := exec.Command("go", "install", "github.com/nats-io/nats-server/v2@"+natsVersion)
		cmd.Env = append(os.Environ(), "GOBIN="+dir)
		_, err = runToEnd(ctx, cmd)
	}
	return program, err
}
