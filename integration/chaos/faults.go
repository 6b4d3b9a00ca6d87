//go:build unix

package main

import (
	"context"
	"errors"
	"syscall"

	"github.com/redis/go-redis/v9"

	"github.com/millrace-go/millrace/internal/servers"
)

// A blow is a fault that has been aimed.
type blow struct {
	begin func()
	end   func() error
}

// aim does the slow part beforehand, so that the blow lands under load.
func (w *world) aim(f fault) blow {
	switch {
	case f.action == freeze:
		in := w.instances[f.victim]
		return blow{func() { in.signal(syscall.SIGSTOP) }, func() error { in.signal(syscall.SIGCONT); return nil }}
	case f.action == flush:
		return blow{func() {}, func() error { return flushRedis(w.ctx, w.servers[onRedis][0]) }}
	case f.action == failOver:
		return blow{func() {}, func() error { return w.broker.failOver(w.ctx) }}
	case f.action == kill && f.target == onService:
		return blow{w.instances[f.victim].kill, w.instances[f.victim].start}
	case f.action == kill:
		return w.restart(w.servers[f.target][f.node%len(w.servers[f.target])])
	case f.action == killLeader:
		var leader *servers.Server
		w.await("a leader", func() (_ bool, err error) {
			leader, err = w.broker.leader(w.ctx, f.victim)
			return true, err
		})
		return w.restart(leader)
	default:
		return w.breakLinks(f)
	}
}

func (w *world) restart(server *servers.Server) blow {
	return blow{server.Kill, func() error { return server.Start(w.ctx) }}
}

func (w *world) breakLinks(f fault) blow {
	var links []*servers.Link
	for i, from := range w.links {
		for node, link := range from[f.target] {
			if (f.victim == i || f.victim == everyone) && (node == f.node%len(from[f.target]) || f.node == everyone) {
				links = append(links, link)
			}
		}
	}
	harm := map[action]func(*servers.Link){cut: (*servers.Link).Cut, stall: (*servers.Link).Stall, halfOpen: (*servers.Link).HalfOpen}[f.action]
	return blow{
		begin: func() {
			for _, link := range links {
				harm(link)
			}
		},
		end: func() (err error) {
			for _, link := range links {
				err = errors.Join(err, link.Heal())
			}
			return err
		},
	}
}

func flushRedis(ctx context.Context, server *servers.Server) error {
	client := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer client.Close()
	return client.FlushAll(ctx).Err()
}
