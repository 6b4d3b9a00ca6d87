//go:build unix

package servers

import (
	"context"
	"database/sql"
	"os"
	"slices"
	"strings"
	"syscall"

	_ "github.com/go-sql-driver/mysql" // registers "mysql"
	_ "github.com/jackc/pgx/v5/stdlib" // registers "pgx"
	"github.com/redis/go-redis/v9"
)

// StartMySQL starts MariaDB or MySQL with an empty database named test. Its DSN sets no flags.
func StartMySQL(ctx context.Context) (*Server, error) {
	mysqld, err := MySQLProgram.Path()
	if err != nil {
		return nil, err
	}
	return launch(ctx, "mysql", 1, func(s *Server) error {
		common := []string{"--no-defaults", "--datadir=" + s.path("data")}
		if os.Geteuid() == 0 {
			common = append(common, "--user=root")
		}
		s.url = "root@tcp(" + s.Addr() + ")/test"
		s.ready = pingSQL("mysql", s.url)
		s.argv = slices.Concat([]string{mysqld}, common, []string{
			"--bind-address=" + loopback, "--port=" + s.ports[0].String(), "--loose-mysqlx=OFF",
			"--socket=socket", // relative, because a socket's path must be short
			"--init-file=" + s.path("init.sql"), "--innodb-buffer-pool-size=1G", "--max-connections=1000",
		})

		version, err := s.run(ctx, mysqld, "--no-defaults", "--version")
		if err != nil {
			return err
		}
		install := slices.Concat([]string{mysqld}, common, []string{"--initialize-insecure"})
		if strings.Contains(version, "MariaDB") {
			install = slices.Concat([]string{companion(mysqld, "mariadb-install-db")}, common,
				[]string{"--auth-root-authentication-method=normal", "--skip-test-db", "--skip-name-resolve"})
		}
		// MariaDB's clients serve MySQL too, whose server package has none.
		login := []string{"--no-defaults", "--host=" + loopback, "--port=" + s.ports[0].String(), "--user=root", "test"}
		s.dump = slices.Concat([]string{companion(mysqld, "mariadb-dump")}, login, []string{"--single-transaction", "--hex-blob", "--result-file="})
		s.load = slices.Concat([]string{companion(mysqld, "mariadb")}, login, []string{"--execute=source "})
		if _, err := s.run(ctx, install...); err != nil {
			return err
		}
		return s.write("init.sql", "CREATE DATABASE IF NOT EXISTS test;\n")
	})
}

// StartPostgres starts PostgreSQL. It refuses to run as root, so for root it runs as nobody.
func StartPostgres(ctx context.Context) (*Server, error) {
	postgres, err := PostgresProgram.Path()
	if err != nil {
		return nil, err
	}
	return launch(ctx, "postgres", 1, func(s *Server) error {
		if os.Geteuid() == 0 {
			const nobody = 65534
			s.user = &syscall.Credential{Uid: nobody, Gid: nobody}
			if err := os.Chown(s.dir, nobody, nobody); err != nil {
				return err
			}
		}
		s.url = "postgres://postgres@" + s.Addr() + "/postgres?sslmode=disable"
		s.ready = pingSQL("pgx", s.url)
		s.env = []string{"LC_ALL=C"}
		s.quit = syscall.SIGQUIT // as quick as SIGKILL, and frees the System V segment
		s.argv = []string{
			postgres, "-D", s.path("data"), "-h", loopback, "-p", s.ports[0].String(), "-k", "", "-N", "500",
			"-c", "dynamic_shared_memory_type=mmap", // a kill leaves nothing in /dev/shm
		}
		s.dump = []string{companion(postgres, "pg_dump"), "--dbname=" + s.url, "--file="}
		s.load = []string{companion(postgres, "psql"), "--dbname=" + s.url, "--set=ON_ERROR_STOP=1", "--file="}
		_, err := s.run(ctx, companion(postgres, "initdb"),
			"-D", s.path("data"), "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync")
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

// StartRedis starts Redis with its append-only file on.
func StartRedis(ctx context.Context) (*Server, error) {
	server, err := RedisProgram.Path()
	if err != nil {
		return nil, err
	}
	return launch(ctx, "redis", 1, func(s *Server) error {
		s.url = "redis://" + s.Addr() + "/0"
		s.argv = []string{server, "--bind", loopback, "--port", s.ports[0].String(), "--appendonly", "yes", "--save", ""}
		s.ready = func(ctx context.Context) error {
			client := redis.NewClient(&redis.Options{Addr: s.Addr()})
			defer client.Close()
			return client.Ping(ctx).Err()
		}
		return nil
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
