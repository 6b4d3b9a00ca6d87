//go:build unix

package servers

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	_ "github.com/go-sql-driver/mysql" // registers "mysql"
	_ "github.com/jackc/pgx/v5/stdlib" // registers "pgx"
)

// StartMySQL starts MariaDB or MySQL with an empty database named test. Its DSN sets no flags.
func StartMySQL(ctx context.Context, flags ...string) (*Server, error) {
	return launch(ctx, "mysql", MySQLProgram, 1, func(s *Server) error {
		common := []string{"--no-defaults", "--datadir=" + s.path("data")}
		if os.Geteuid() == 0 {
			common = append(common, "--user=root")
		}
		s.url = "root@tcp(" + s.Addr() + ")/test"
		s.ready = pingSQL("mysql", s.url)
		s.argv = slices.Concat([]string{s.program}, common, []string{
			"--bind-address=" + loopback, "--port=" + s.ports[0].String(), "--loose-mysqlx=OFF",
			"--socket=socket", // relative, because a socket's path must be short
			"--init-file=" + s.path("init.sql"), "--innodb-buffer-pool-size=1G", "--max-connections=1000",
		}, flags)

		version, err := s.run(ctx, s.program, "--no-defaults", "--version")
		if err != nil {
			return err
		}
		install := slices.Concat([]string{s.program}, common, []string{"--initialize-insecure"})
		if strings.Contains(version, "MariaDB") {
			install = slices.Concat([]string{companion(s.program, "mariadb-install-db")}, common,
				[]string{"--auth-root-authentication-method=normal", "--skip-test-db", "--skip-name-resolve"})
		}
		// MariaDB's clients serve MySQL too, whose server package has none.
		login := []string{"--no-defaults", "--host=" + loopback, "--port=" + s.ports[0].String(), "--user=root", "test"}
		s.dump = slices.Concat([]string{companion(s.program, "mariadb-dump")}, login, []string{"--single-transaction", "--hex-blob", "--result-file="})
		s.load = slices.Concat([]string{companion(s.program, "mariadb")}, login, []string{"--execute=source "})
		if _, err := s.run(ctx, install...); err != nil {
			return err
		}
		return s.write("init.sql", "CREATE DATABASE IF NOT EXISTS test;\n")
	})
}

// StartPostgres starts PostgreSQL. It refuses to run as root, so for root it runs as nobody.
func StartPostgres(ctx context.Context, flags ...string) (*Server, error) {
	return startPostgres(ctx, flags, "initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8")
}

// startPostgres has one of PostgreSQL's tools make the data directory.
func startPostgres(ctx context.Context, flags []string, tool string, args ...string) (*Server, error) {
	return launch(ctx, "postgres", PostgresProgram, 1, func(s *Server) error {
		if err := s.leaveRoot(); err != nil {
			return err
		}
		s.url = "postgres://postgres@" + s.Addr() + "/postgres?sslmode=disable"
		s.ready = pingSQL("pgx", s.url)
		s.env = []string{"LC_ALL=C"}
		s.quit = syscall.SIGQUIT // as quick as SIGKILL, and frees the System V segment
		s.argv = append([]string{
			s.program, "-D", s.path("data"), "-h", loopback, "-p", s.ports[0].String(), "-k", "", "-N", "500",
			"-c", "dynamic_shared_memory_type=mmap", // a kill leaves nothing in /dev/shm
			"-c", "max_prepared_transactions=2",
		}, flags...)
		s.dump = []string{companion(s.program, "pg_dump"), "--dbname=" + s.url, "--file="}
		s.load = []string{companion(s.program, "psql"), "--dbname=" + s.url, "--set=ON_ERROR_STOP=1", "--file="}
		_, err := s.run(ctx, append([]string{companion(s.program, tool), "-D", s.path("data"), "--no-sync"}, args...)...)
		return err
	})
}

// CopyTo dumps this server's database with mariadb-dump or pg_dump, and restores it in another of its kind.
func (s *Server) CopyTo(ctx context.Context, other *Server) error {
	for _, tool := range [][]string{s.dump, other.load} {
		argv := slices.Clone(tool)
		argv[len(argv)-1] += s.path("dump.sql")
		if _, err := s.run(ctx, argv...); err != nil {
			return err
		}
	}
	return nil
}

// leaveRoot has a server that refuses to run as root run as nobody.
func (s *Server) leaveRoot() error {
	if os.Geteuid() != 0 {
		return nil
	}
	const nobody = 65534
	s.user = &syscall.Credential{Uid: nobody, Gid: nobody}
	return os.Chown(s.dir, nobody, nobody)
}

// StartPgBouncer pools the connections to a server from [StartPostgres], in transaction mode.
func StartPgBouncer(ctx context.Context, postgres *Server) (*Server, error) {
	return launch(ctx, "pgbouncer", PgBouncerProgram, 1, func(s *Server) error {
		s.url = strings.Replace(postgres.url, postgres.Addr(), s.Addr(), 1)
		s.ready = pingSQL("pgx", s.url)
		s.argv = []string{s.program, s.path("pgbouncer.ini")}
		// The reset after each transaction stands for a busy pooler, where the next transaction gets another connection.
		const config = "[databases]\npostgres = host=%s port=%s user=postgres\n[pgbouncer]\nlisten_addr = %[1]s\nlisten_port = %[3]s\n" +
			"unix_socket_dir =\nauth_type = any\npool_mode = transaction\nserver_reset_query_always = 1\n"
		return errors.Join(s.leaveRoot(), os.WriteFile(s.argv[1], fmt.Appendf(nil, config, loopback, postgres.ports[0], s.ports[0]), 0o644))
	})
}

func pingSQL(driver, dsn string) func(context.Context) error {
	return func(ctx context.Context) error {
		db, err := sql.Open(driver, dsn)
		if err != nil {
			return err
		}
		defer db.Close()
		return db.PingContext(ctx)
	}
}
