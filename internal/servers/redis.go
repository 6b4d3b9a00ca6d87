//go:build unix

package servers

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/millrace-go/millrace/internal/timing"
)

// StartRedis starts Redis with its append-only file on.
func StartRedis(ctx context.Context) (*Server, error) {
	return StartRedisWith(ctx, "appendonly yes")
}

// StartRedisWith starts Redis with these lines in its config. Without any, it keeps nothing on disk.
func StartRedisWith(ctx context.Context, config ...string) (*Server, error) {
	return startRedis(ctx, func(*Server) string { return strings.Join(config, "\n") })
}

// StartRedisTLS starts Redis with a second port for TLS. It returns that port's URL, and the file of the certificate.
func StartRedisTLS(ctx context.Context) (s *Server, url, caFile string, err error) {
	var unwritten error
	s, err = startRedis(ctx, func(s *Server) string {
		url, caFile = "rediss://"+s.ports[1].addr(), s.path("cert.pem")
		unwritten = writeCertificate(caFile, s.path("key.pem"))
		return "tls-port " + s.ports[1].String() + "\ntls-cert-file cert.pem\ntls-key-file key.pem\ntls-auth-clients no"
	})
	return s, url, caFile, errors.Join(unwritten, err)
}

// StartSentinel starts one sentinel, which knows primary by the name "main".
func StartSentinel(ctx context.Context, primary *Server) (*Server, error) {
	return startRedis(ctx, func(*Server) string {
		return "sentinel monitor main " + loopback + " " + primary.ports[0].String() + " 1\n" +
			"sentinel down-after-milliseconds main 2000\nsentinel failover-timeout main 5000"
	}, "--sentinel")
}

// StartRedisCluster starts two nodes with half of the slots each. Stop the nodes even after an error.
func StartRedisCluster(ctx context.Context) (nodes []*Server, err error) {
	var clients []*redis.Client
	for half := range 2 {
		node, err := startRedis(ctx, func(s *Server) string { return "cluster-enabled yes\ncluster-port " + s.ports[1].String() })
		if err != nil {
			return nodes, err
		}
		client := redis.NewClient(&redis.Options{Addr: node.Addr()})
		defer client.Close()
		nodes, clients = append(nodes, node), append(clients, client)
		const slots = 8192
		if err := client.ClusterAddSlotsRange(ctx, half*slots, (half+1)*slots-1).Err(); err != nil {
			return nodes, err
		}
	}
	if err := clients[1].Do(ctx, "CLUSTER", "MEET", loopback, nodes[0].ports[0].number, nodes[0].ports[1].number).Err(); err != nil {
		return nodes, err
	}
	for _, client := range clients {
		for !strings.Contains(client.ClusterInfo(ctx).Val(), "cluster_state:ok") {
			if err := timing.Sleep(ctx, 50*time.Millisecond); err != nil {
				return nodes, err
			}
		}
	}
	return nodes, nil
}

func startRedis(ctx context.Context, config func(*Server) string, flags ...string) (*Server, error) {
	return launch(ctx, "redis", RedisProgram, 2, func(s *Server) error {
		s.url = "redis://" + s.Addr() + "/0"
		s.argv = append([]string{s.program, s.path("redis.conf")}, flags...)
		s.ready = func(ctx context.Context) error {
			client := redis.NewClient(&redis.Options{Addr: s.Addr()})
			defer client.Close()
			return client.Ping(ctx).Err()
		}
		return s.write("redis.conf", fmt.Sprintf("bind %s\nport %s\nsave \"\"\n%s\n", loopback, s.ports[0], config(s)))
	})
}
