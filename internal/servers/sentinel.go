//go:build unix

package servers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/millrace-go/millrace/internal/timing"
)

// RedisDefaults is the config by which Redis keeps its data unless it is told otherwise.
const RedisDefaults = "save 3600 1 300 100 60 10000"

// A RedisPair is a primary, its replica and a sentinel. The two keep their data as Redis does by default: in a snapshot now and then.
type RedisPair struct {
	nodes    [2]*Server
	sentinel *Server
}

// StartRedisPair starts all three. Stop the pair even after an error.
func StartRedisPair(ctx context.Context) (p *RedisPair, err error) {
	const defaults = RedisDefaults + "\nrepl-diskless-sync-delay 0"
	p = new(RedisPair)
	if p.nodes[0], err = StartRedisWith(ctx, defaults); err != nil {
		return p, err
	}
	if p.nodes[1], err = StartRedisWith(ctx, defaults, "replicaof "+loopback+" "+p.nodes[0].ports[0].String()); err != nil {
		return p, err
	}
	if err = p.nodes[0].awaitInfo(ctx, "state=online"); err == nil { // or the sentinel would learn of the replica only after 10 seconds
		p.sentinel, err = StartSentinel(ctx, p.nodes[0])
	}
	return p, err
}

// URL is that of the transport.
func (p *RedisPair) URL() string { return p.sentinel.url + "?mode=sentinel&master_name=main" }

// Primary returns the node that the sentinel names.
func (p *RedisPair) Primary(ctx context.Context) (*Server, error) {
	info, err := p.sentinel.info(ctx)
	if i := slices.IndexFunc(p.nodes[:], func(node *Server) bool { return strings.Contains(info, "address="+node.Addr()+",") }); i >= 0 {
		return p.nodes[i], nil
	}
	return nil, errors.Join(errors.New("the sentinel names no primary"), err)
}

// FailOver kills the primary, waits until the sentinel has promoted the replica, and starts the old primary again.
func (p *RedisPair) FailOver(ctx context.Context) error {
	old, err := p.Primary(ctx)
	if err != nil {
		return err
	}
	next := p.nodes[1-slices.Index(p.nodes[:], old)]
	if err := errors.Join(next.awaitInfo(ctx, "master_link_status:up"), p.sentinel.awaitInfo(ctx, ",slaves=1")); err != nil {
		return err
	}
	old.Kill()
	if err := p.sentinel.awaitInfo(ctx, "address="+next.Addr()+","); err != nil {
		return err
	}
	return old.Start(ctx)
}

// Wipe kills both nodes, and starts them with no data.
func (p *RedisPair) Wipe(ctx context.Context) error { return WipeRedis(ctx, p.nodes[:]...) }

// WipeRedis kills servers that have no append-only file, and starts them with no data.
func WipeRedis(ctx context.Context, nodes ...*Server) (err error) {
	for _, node := range nodes {
		node.Kill()
		if err := os.RemoveAll(node.path("dump.rdb")); err != nil {
			return err
		}
	}
	for _, node := range nodes {
		err = errors.Join(err, node.Start(ctx))
	}
	return err
}

// Stop ends all three.
func (p *RedisPair) Stop() error {
	return errors.Join(p.sentinel.Stop(), p.nodes[1].Stop(), p.nodes[0].Stop())
}

func (s *Server) info(ctx context.Context) (string, error) {
	client := redis.NewClient(&redis.Options{Addr: s.Addr()})
	defer client.Close()
	return client.Info(ctx).Result()
}

func (s *Server) awaitInfo(ctx context.Context, text string) error {
	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	for {
		info, err := s.info(ctx)
		if strings.Contains(info, text) {
			return nil
		}
		if late := timing.Sleep(ctx, 50*time.Millisecond); late != nil {
			return fmt.Errorf("wait for %q from Redis: %w", text, errors.Join(late, err))
		}
	}
}
