//go:build unix

// Command with runs a command beside private servers, and exits with its code.
//
//	with -start amqp,mysql,postgres,redis -install chromium,promtool go test ./...
//
// The command finds the servers in AMQP_URL, KAFKA_URL, ROCKETMQ_URL, MYSQL_DSN,
// POSTGRES_URL and REDIS_URL. A server whose variable is already set is not started.
// Missing programs are installed from Debian's packages.
package main

import (
	"context"
	"errors"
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

var fullSpeed = flag.Bool("full-speed", false, "give Kafka and RocketMQ the optimizing compiler and a larger heap, for benchmarks")

var needs = map[string]need{
	"amqp": {servers.RabbitMQProgram, "AMQP_URL", func(ctx context.Context) (server, error) {
		return servers.StartRabbitMQ(ctx, servers.RabbitMQOptions{})
	}},
	"kafka": {servers.JavaProgram, "KAFKA_URL", func(ctx context.Context) (server, error) {
		return servers.StartKafka(ctx, servers.KafkaOptions{FullSpeed: *fullSpeed})
	}},
	"rocketmq": {servers.JavaProgram, "ROCKETMQ_URL", func(ctx context.Context) (server, error) {
		return servers.StartRocketMQ(ctx, servers.RocketMQOptions{FullSpeed: *fullSpeed})
	}},
	"mysql":     {servers.MySQLProgram, "MYSQL_DSN", func(ctx context.Context) (server, error) { return servers.StartMySQL(ctx) }},
	"postgres":  {servers.PostgresProgram, "POSTGRES_URL", func(ctx context.Context) (server, error) { return servers.StartPostgres(ctx) }},
	"redis":     {servers.RedisProgram, "REDIS_URL", func(ctx context.Context) (server, error) { return servers.StartRedis(ctx) }},
	"chromium":  {program: servers.ChromiumProgram},
	"pgbouncer": {program: servers.PgBouncerProgram},
	"promtool":  {program: servers.PromtoolProgram},
}

var endings = []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP}

func main() {
	log.SetFlags(0)
	log.SetPrefix("with: ")
	var toStart, toInstall []need
	flag.Func("start", "comma-separated `servers` to start: amqp, kafka, rocketmq, mysql, postgres, redis", into(&toStart))
	flag.Func("install", "comma-separated `programs` that the command runs itself: the servers, chromium, pgbouncer, promtool", into(&toInstall))
	flag.Parse()
	if flag.NArg() == 0 {
		log.Fatal("no command to run: with [-start servers] [-install programs] command [arguments]")
	}

	err := run(toStart, toInstall, flag.Args())
	if exit, ok := errors.AsType[exitCode](err); ok {
		os.Exit(int(exit))
	}
	if err != nil {
		log.Fatal(err)
	}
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

func run(toStart, toInstall []need, argv []string) error {
	for _, n := range toStart {
		if n.start == nil {
			return fmt.Errorf("%s is not a server: name it in -install", n.program.Package)
		}
		if os.Getenv(n.variable) != "" {
			log.Printf("using the server in %s", n.variable)
		}
	}
	toStart = slices.DeleteFunc(toStart, func(n need) bool { return os.Getenv(n.variable) != "" })
	if err := install(slices.Concat(toStart, toInstall)); err != nil {
		return err
	}

	ctx, cancel := signal.NotifyContext(context.Background(), endings...)
	defer cancel()
	started := make([]server, len(toStart))
	defer stop(started)
	starting, startCtx := errgroup.WithContext(ctx)
	for i, n := range toStart {
		starting.Go(func() error {
			s, err := n.start(startCtx)
			if err != nil {
				return err
			}
			started[i] = s
			log.Printf("started %s=%s", n.variable, s.URL())
			return os.Setenv(n.variable, s.URL())
		})
	}
	err := starting.Wait()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err != nil {
		return err
	}
	return execute(argv)
}

func stop(started []server) {
	for _, s := range started {
		if s == nil {
			continue
		}
		if err := s.Stop(); err != nil {
			log.Print(err)
		}
	}
}

// An exitCode is the command's failure, which it has reported itself.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit status %d", int(c)) }

// execute passes signals on, so that the servers outlast the command's own shutdown.
func execute(argv []string) error {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, endings...)
	defer signal.Stop(signals)

	cmd := attached(argv)
	if err := cmd.Start(); err != nil {
		return err
	}
	done := make(chan error, 1)
	go func() { done <- cmd.Wait() }()
	for {
		select {
		case s := <-signals:
			_ = cmd.Process.Signal(s) // fails only if it has just ended
		case err := <-done:
			exit, ok := errors.AsType[*exec.ExitError](err)
			if !ok {
				return err
			}
			if status := exit.Sys().(syscall.WaitStatus); status.Signaled() {
				return exitCode(128 + status.Signal())
			}
			return exitCode(exit.ExitCode())
		}
	}
}

func attached(argv []string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	return cmd
}
