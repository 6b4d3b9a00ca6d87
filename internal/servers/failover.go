//go:build unix

package servers

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/millrace-go/millrace/internal/timing"
)

// A Pair is a PostgreSQL primary and its streaming replica, behind a link.
type Pair struct {
	primary, replica *Server
	link             *Link
}

// StartPair starts both servers and the link.
func StartPair(ctx context.Context) (p *Pair, err error) {
	p = new(Pair)
	if p.primary, err = StartPostgres(ctx); err != nil {
		return p, err
	}
	p.replica, err = startPostgres(ctx, nil, "pg_basebackup", "--dbname="+p.primary.url, "--write-recovery-conf", "--checkpoint=fast")
	if err == nil {
		p.link, err = NewLink(p.primary.Addr())
	}
	if err != nil {
		return p, errors.Join(err, p.Stop())
	}
	return p, nil
}

// URL goes through the link.
func (p *Pair) URL() string {
	return strings.Replace(p.primary.url, p.primary.Addr(), p.link.Addr(), 1)
}

// ReplicaURL goes to the replica.
func (p *Pair) ReplicaURL() string { return p.replica.url }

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
	p.link.upstream.Store(new(p.replica.Addr()))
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

// Stop ends the link and both servers.
func (p *Pair) Stop() error {
	if p.link != nil {
		p.link.Close()
	}
	return errors.Join(p.replica.Stop(), p.primary.Stop())
}
