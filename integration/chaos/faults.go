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
func (w *world) aim(f fault) (b blow, err error) {
	switch {
	case f.action == freeze:
		in := w.instances[f.victim]
		return blow{func() { in.signal(syscall.SIGSTOP) }, func() error { in.signal(syscall.SIGCONT); return nil }}, nil
	case f.action == flush:
		return blow{func() {}, func() error { return flushRedis(w.ctx, w.servers[onRedis]) }}, nil
	case f.action == kill && f.target == onService:
		return blow{w.instances[f.victim].kill, w.instances[f.victim].start}, nil
	case f.action == kill:
		return w.restart(w.servers[f.target]), nil
	case f.action == killLeader:
		queue := []string{"shop/ledger", "shop/balance/ordered", "shop/statement/ordered"}[f.victim]
		err = w.await("a leader", func() (bool, error) {
			leader, err := w.cluster.Leader(w.ctx, queue)
			if err == nil {
				b = w.restart(leader.Server)
			}
			return true, err
		})
		return b, err
	default:
		return w.breakLinks(f), nil
	}
}

func (w *world) restart(server *servers.Server) blow {
	return blow{server.Kill, func() error { return server.Start(w.ctx) }}
}

func (w *world) breakLinks(f fault) blow {
	var links []*servers.Link
	for i, from := range w.links {
		if f.victim == i || f.victim == everyone {
			links = append(links, from[f.target]...)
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
