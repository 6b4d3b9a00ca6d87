package main

import (
	"bufio"
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/kafka"
	"github.com/millrace-go/millrace/backends/nats"
	"github.com/millrace-go/millrace/backends/redis"
	"github.com/millrace-go/millrace/backends/rocketmq"
	"github.com/millrace-go/millrace/internal/dsn"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/mask"
	"github.com/millrace-go/millrace/internal/seal"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/store"
)

const connectTimeout = 15 * time.Second

var transports = []backends.Transport{kafka.Transport, rocketmq.Transport, nats.Transport, redis.Transport}

// cli is one run of the program. Results go to out, and everything else to err.
type cli struct {
	in       io.Reader
	out, err io.Writer

	configs []string
	// service chooses among the configs, and configPath is the chosen one once it has been loaded.
	service, configPath, actor string
	json, yes                  bool

	// anyService lets the command run without a choice among several services.
	anyService bool
	// transportTimeout defaults to connectTimeout.
	transportTimeout time.Duration

	all *admin.Fleet
	// mu guards opened once there is a fleet, whose services connect in the background.
	mu     sync.Mutex
	opened []io.Closer
}

func (c *cli) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, closer := range slices.Backward(c.opened) {
		_ = closer.Close()
	}
}

func (c *cli) logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(c.err, &slog.HandlerOptions{Level: slog.LevelWarn}))
}

// connect lets SQLite make its file only with mayCreate, because a mistyped path would get an empty database.
func (c *cli) connect(ctx context.Context, cfg router.DatabaseConfig, mayCreate bool) (*sql.DB, error) {
	db, err := cfg.Open()
	if err != nil {
		return nil, exit(exitUsage, "%s: %w", c.configPath, err)
	}
	c.opened = append(c.opened, db)
	if cfg.Driver == "sqlite" && !mayCreate {
		if _, err := os.Stat(dsn.SQLiteFile(cfg.DSN)); err != nil {
			return nil, exit(exitUsage, "%s: %w: check the dsn and the working directory, or make the database with `millrace migrate apply`", c.configPath, err)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if err := db.PingContext(ctx); err != nil {
		return nil, fmt.Errorf("connect to the %s database: %w", cfg.Driver, err)
	}
	return db, nil
}

// admin connects to the service's database, and never migrates it.
func (c *cli) admin(ctx context.Context) (*admin.Admin, error) {
	if c.many() && c.anyService {
		return c.anyAdmin(ctx)
	}
	cfg, err := c.config()
	if err != nil {
		return nil, err
	}
	db, err := c.connect(ctx, cfg.Database, false)
	if err != nil {
		return nil, err
	}
	encryption := cfg.Encryption
	cfg.Database.SkipMigrations, cfg.Encryption = true, router.EncryptionConfig{}
	opening, cancel := context.WithTimeout(ctx, cmp.Or(c.transportTimeout, connectTimeout))
	defer cancel()
	var r *router.Router
	var transportErr error
	if bus, _ := cfg.Transport.Bus(); bus.Driver == "sqlite" { // the router would make its file
		_, transportErr = c.connect(opening, bus, false)
	}
	if transportErr == nil {
		r, transportErr = router.New(opening, cfg, db, router.WithLogger(c.logger()), router.WithTransports(transports...))
	}
	if transportErr == nil {
		c.opened = append(c.opened, r)
		c.useKeys(r.Store(), encryption)
		return r.Admin().As(c.actor), nil
	}

	// A bus that is down, or a certificate that is not on this machine, must not lock the operator out.
	st, err := store.New(ctx, db, store.Config{Driver: cfg.Database.Driver, Schema: cfg.Database.Schema, SkipMigrations: true, Redact: cfg.Redact.Hooks(), Logger: c.logger()})
	if err != nil {
		return nil, err
	}
	c.useKeys(st, encryption)
	a, err := admin.New(ctx, st, admin.Config{Service: cfg.Service, MaxPayload: int(cfg.Limits.Payload), KeepInbox: cfg.Retention.Inbox, AlertLag: cfg.Alerts.Lag})
	if err != nil {
		return nil, err
	}
	c.tell("millrace: going on without the transport: %s", line(mask.Secrets(transportErr.Error())))
	return a.As(c.actor), nil
}

// An action is the body of a command that needs the service.
type action func(ctx context.Context, a *admin.Admin, args []string) (report, error)

func (c *cli) command(use, short string, args cobra.PositionalArgs, do action) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short, Args: args, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			a, err := c.admin(cmd.Context())
			if err != nil {
				return err
			}
			return c.print(do(cmd.Context(), a, args))
		},
	}
}

// offline is [cli.command] for one that needs no admin, and takes no arguments.
func (c *cli) offline(use, short string, do func(context.Context) (report, error)) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return c.print(do(cmd.Context())) }}
}

// completeNames completes the name of a "handler" or a "schedule" from the database.
func (c *cli) completeNames(of string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), 3*time.Second)
		defer cancel()
		names := map[string][]string{}
		if a, err := c.admin(ctx); err == nil {
			status, _ := a.Status(ctx)
			for _, h := range status.Handlers {
				names["handler"] = append(names["handler"], h.Handler)
			}
			for _, s := range status.Cron {
				names["schedule"] = append(names["schedule"], s.Name)
			}
		}
		return names[of], cobra.ShellCompDirectiveNoFileComp
	}
}

// confirming gives a command the flag that [cli.confirm] heeds.
func (c *cli) confirming(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVarP(&c.yes, "yes", "y", false, "do not ask for confirmation")
	return cmd
}

func (c *cli) confirm(ctx context.Context, format string, args ...any) error {
	if c.yes {
		return nil
	}
	_, _ = fmt.Fprintf(c.err, "%s [y/N] ", line(fmt.Sprintf(format, args...)))
	answered := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(c.in).ReadString('\n')
		answered <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answered:
		if answer == "y" || answer == "yes" {
			return nil
		}
		return exit(exitRefused, "not confirmed, so nothing has changed: answer y, or pass --yes")
	case <-ctx.Done():
		return ctx.Err()
	}
}

// useKeys reads a key only when a command needs it. A router would refuse to start without one, and most operators have none.
func (c *cli) useKeys(st *store.Store, cfg router.EncryptionConfig) {
	sealer := instance.Of(st).Sealer
	sealer.Configure("", cfg.Topics, seal.Environment{CurrentID: cfg.CurrentKey, Variables: cfg.KeyVariables})
	c.opened = append(c.opened, sealer)
}
