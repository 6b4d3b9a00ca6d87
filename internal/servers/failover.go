//go:build unix

package servers

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-go/millrace/internal/timing"
)

// A Pair is a PostgreSQL primary and its streaming replica, behind a proxy on loopback.
type Pair struct {
	primary, replica *Server

	port     port
	listener net.Listener
	upstream atomic.Pointer[Server]
	relays   sync.WaitGroup
}

// StartPair starts both servers and the proxy. Stop the pair even after an error.
func StartPair(ctx context.Context) (p *Pair, err error) {
	p = new(Pair)
	if p.primary, err = StartPostgres(ctx); err != nil {
		return p, err
	}
	if p.replica, err = startPostgres(ctx, "pg_basebackup", "--dbname="+p.primary.url, "--write-recovery-conf", "--checkpoint=fast"); err != nil {
		return p, err
	}
	if p.port, err = reservePort(); err != nil {
		return p, err
	}
	if p.listener, err = net.Listen("tcp", p.port.addr()); err != nil {
		p.port.release()
		return p, err
	}
	p.upstream.Store(p.primary)
	p.relays.Go(func() {
		for client, err := p.listener.Accept(); err == nil; client, err = p.listener.Accept() {
			p.relays.Go(func() { p.relay(client) })
		}
	})
	return p, nil
}

func (p *Pair) relay(client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", p.upstream.Load().Addr())
	if err != nil {
		return
	}
	p.relays.Go(func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	})
	_, _ = io.Copy(client, server)
}

// URL goes through the proxy.
func (p *Pair) URL() string {
	return strings.Replace(p.primary.url, p.primary.Addr(), p.port.addr(), 1)
}

// FailOver makes the primary read-only, promotes the replica once it has every commit, and sends new
// connections there. Open connections stay with the old primary, as they do when a DNS name changes.
func (p *Pair) FailOver(ctx context.Context) error {
	for _, step := range []struct {
		on    *Server
		until string
	}{
		{p.primary, "ALTER SYSTEM SET default_transaction_read_only = on"},
		{p.primary, "SELECT pg_reload_conf()"},
		// A transaction that began before the reload can still write.
		{p.primary, "SELECT WHERE NOT EXISTS (SELECT FROM pg_stat_activity WHERE backend_type = 'client backend' AND xact_start < pg_conf_load_time() + '1s' AND pid <> pg_backend_pid()) " +
			"AND now() > pg_conf_load_time() + '1s' AND current_setting('transaction_read_only')::bool"},
		{p.primary, "SELECT FROM pg_stat_replication WHERE replay_lsn >= pg_current_wal_flush_lsn()"},
		{p.replica, "SELECT WHERE pg_promote()"},
	} {
		if err := step.on.repeat(ctx, step.until); err != nil {
			return fmt.Errorf("%s: %w", step.until, err)
		}
	}
	p.upstream.Store(p.replica)
	return nil
}

// repeat runs a statement on PostgreSQL. It runs a query again until that finds a row.
func (s *Server) repeat(ctx context.Context, statement string) error {
	db, err := sql.Open("pgx", s.url)
	if err != nil {
		return err
	}
	defer db.Close()
	for {
		result, err := db.ExecContext(ctx, statement)
		if err != nil {
			return err
		}
		if rows, _ := result.RowsAffected(); rows > 0 || !strings.HasPrefix(statement, "SELECT") {
			return nil
		}
		if err := timing.Sleep(ctx, 50*time.Millisecond); err != nil {
			return err
		}
	}
}

// Stop ends the proxy and both servers.
func (p *Pair) Stop() (err error) {
	for _, server := range []*Server{p.replica, p.primary} {
		if server != nil {
			err = errors.Join(err, server.Stop())
		}
	}
	if p.listener != nil {
		err = errors.Join(err, p.listener.Close())
		p.relays.Wait()
		p.port.release()
	}
	return err
}
