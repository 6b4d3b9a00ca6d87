//go:build unix

package servers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

// A Cluster is three RabbitMQ nodes. A node's Start waits for its peers, so after
// killing more than one, start them concurrently.
type Cluster struct {
	// Nodes can each be killed and started again.
	Nodes []*RabbitMQ

	epmd *Server
}

// StartCluster starts three nodes and joins them.
func StartCluster(ctx context.Context) (*Cluster, error) {
	epmd, err := startEPMD(ctx)
	if err != nil {
		return nil, err
	}
	c := &Cluster{Nodes: []*RabbitMQ{{}, {}, {}}, epmd: epmd}
	if err := c.form(ctx); err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}

func (c *Cluster) form(ctx context.Context) error {
	var starting errgroup.Group
	for _, node := range c.Nodes {
		starting.Go(func() error { return node.launch(ctx, c.epmd, RabbitMQOptions{}) })
	}
	if err := starting.Wait(); err != nil {
		return err
	}
	for _, node := range c.Nodes[1:] {
		for _, step := range [][]string{{"stop_app"}, {"join_cluster", c.Nodes[0].Node}, {"start_app"}} {
			if _, err := node.Ctl(ctx, step...); err != nil {
				return err
			}
		}
	}
	return nil
}

// Leader returns the node that leads a quorum queue. It fails during an election.
func (c *Cluster) Leader(ctx context.Context, queue string) (*RabbitMQ, error) {
	up := slices.IndexFunc(c.Nodes, func(n *RabbitMQ) bool { return listening(n.Addr()) })
	if up < 0 {
		return nil, errors.New("every node is down")
	}
	status, err := c.Nodes[up].tool(ctx, "rabbitmq-queues", "quorum_status", queue)
	if err != nil {
		return nil, err
	}
	for row := range strings.Lines(status) {
		for _, node := range c.Nodes {
			if strings.Contains(row, node.Node) && strings.Contains(row, "leader") {
				return node, nil
			}
		}
	}
	return nil, fmt.Errorf("queue %q has no leader:\n%s", queue, status)
}

// Stop ends every node for good and removes its data.
func (c *Cluster) Stop() (err error) {
	for _, node := range c.Nodes {
		err = errors.Join(err, node.Stop())
	}
	return errors.Join(err, c.epmd.Stop())
}
