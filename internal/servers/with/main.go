//go:build unix

// Command with runs a command beside private servers, and exits with its code.
//
//	with -start amqp,mysql,postgres,redis -install chromium,promtool go test ./...
//
// The command finds the servers in AMQP_URL, KAFKA_URL, ROCKETMQ_URL, NATS_URL, MYSQL_DSN,
// POSTGRES_URL and REDIS_URL. A server whose variable is already set is not started.
// Missing programs are installed from Debian's packages.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-go/millrace/internal/servers"
)

type server interface {
	URL() string
	Stop() error
}

// A need is a program, and for a server also how to start and announce it.
type need struct {
	program  servers.Program
	variable string
	start    func(context.Context) (server, error)
}

var benchmark = flag.Bool("benchmark", false, "run the servers as in production: the databases wait for the disk, and Java has its optimizing compiler and a larger heap")

// forTests returns flags that make tables cheap to create, because each test has its own.
func forTests(flags ...string) []string {
	if *benchmark {
		return nil
	}
	return flags
}

var needs = map[string]need{
	"amqp": {servers.RabbitMQProgram, "AMQP_URL", func(ctx context.Context) (server, error) {
		return servers.StartRabbitMQ(ctx, servers.RabbitMQOptions{})
	}},
	"kafka": {servers.JavaProgram, "KAFKA_URL", func(ctx context.Context) (server, error) {
		return servers.StartKafka(ctx, servers.KafkaOptions{FullSpeed: *benchmark})
	}},
	"rocketmq": {servers.JavaProgram, "ROCKETMQ_URL", func(ctx context.Context) (server, error) {
		return servers.StartRocketMQ(ctx, servers.RocketMQOptions{FullSpeed: *benchmark})
	}},
	"nats": {servers.GoProgram, "NATS_URL", func(ctx context.Context) (server, error) {
		return servers.StartNATS(ctx, servers.NATSOptions{})
	}},
	"mysql": {servers.MySQLProgram, "MYSQL_DSN", func(ctx context.Context) (server, error) {
		return servers.StartMySQL(ctx, forTests("--innodb-file-per-table=0", "--innodb-flush-log-at-trx-commit=2", "--sync-binlog=0", "--loose-debug-no-sync")...)
	}},
	"postgres": {servers.PostgresProgram, "POSTGRES_URL", func(ctx context.Context) (server, error) {
		return servers.StartPostgres(ctx, forTests("--fsync=off")...)
	}},
	"redis":      {servers.RedisProgram, "REDIS_URL", func(ctx context.Context) (server, error) { return servers.StartRedis(ctx) }},
	"chromium":   {program: servers.ChromiumProgram},
	"pgbouncer":  {program: servers.PgBouncerProgram},
	"promtool":   {program: servers.PromtoolProgram},
	"prometheus": {program: servers.PrometheusProgram},
}

var endings = []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP}

func main() {
	log.SetFlags(0)
	log.SetPrefix("with: ")
	var toStart, toInstall []need
	flag.Func("start", "comma-separated `servers` to start: amqp, kafka, rocketmq, nats, mysql, postgres, redis", into(&toStart))
	flag.Func("install", "comma-separated `programs` that the command runs itself: the servers, chromium, pgbouncer, prometheus, promtool", into(&toInstall))
	flag.Parse()
	if flag.NArg() == 0 {
		log.Fatal("no command to run: with [-start servers] [-install programs] command [arguments]")
	}

	code, err := run(toStart, toInstall, flag.Args())
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(code)
}

func into(list *[]need) func(string) error {
	return func(names string) error {
		for name := range strings.SplitSeq(names, ",") {
			n, ok := needs[name]
			if !ok {
				return fmt.Errorf("%q is not one of %s", name, strings.Join(slices.Sorted(maps.Keys(needs)), ", "))
			}
			*list = append(*list, n)
		}
		return nil
	}
}

func run(toStart, toInstall []need, argv []string) (code int, err error) {
	for _, n := range toStart {
		if n.start == nil {
			return 0, fmt.Errorf("%s is not a server: name it in -install", n.program.Package)
		}
		if os.Getenv(n.variable) != "" {
			log.Printf("using the server in %s", n.variable)
		}
	}
	toStart = slices.DeleteFunc(toStart, func(n need) bool { return os.Getenv(n.variable) != "" })
	if err := install(slices.Concat(toStart, toInstall)); err != nil {
		return 0, err
	}

	ctx, cancel := signal.NotifyContext(context.Background(), endings...)
	defer cancel()
	started := make(chan server, len(toStart))
	defer stop(started)
	starting, startCtx := errgroup.WithContext(ctx)
	for _, n := range toStart {
		starting.Go(func() error {
			s, err := n.start(startCtx)
			if err != nil {
				return err
			}
			started <- s
			log.Printf("started %s=%s", n.variable, s.URL())
			return os.Setenv(n.variable, s.URL())
		})
	}
	if err := starting.Wait(); err != nil || ctx.Err() != nil {
		return 0, cmp.Or(context.Cause(ctx), err)
	}
	return execute(argv)
}

func stop(started chan server) {
	close(started)
	for s := range started {
		if err := s.Stop(); err != nil {
			log.Print(err)
		}
	}
}

// execute passes signals on, so that the servers outlast the command's own shutdown.
func execute(argv []string) (code int, err error) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, endings...)
	cmd := attached(argv)
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	go func() {
		for s := range signals {
			_ = cmd.Process.Signal(s) // fails only if it has ended
		}
	}()
	if err := cmd.Wait(); cmd.ProcessState == nil {
		return 0, err
	}
	if status := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return cmd.ProcessState.ExitCode(), nil
}

func attached(argv []string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	return cmd
}
