package main

import (
	"cmp"
	"context"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"

	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/store"
)

func (c *cli) migrateCommand() *cobra.Command {
	return group("migrate", "Create or update Millrace's tables",
		c.offline("apply", "Apply the pending migrations, to the SQL bus too", func(ctx context.Context) (report, error) { return c.migrate(ctx, true) }),
		c.offline("status", "List the pending migrations", func(ctx context.Context) (report, error) { return c.migrate(ctx, false) }),
		c.sqlCommand())
}

// schema is the state of one database's tables.
type schema struct {
	Database string   `json:"database"`
	Applied  []string `json:"applied"` // by this run
	Pending  []string `json:"pending"`

	config router.DatabaseConfig
}

func (c *cli) migrate(ctx context.Context, apply bool) (report, error) {
	cfg, err := c.config()
	if err != nil {
		return report{}, err
	}
	schemas := []*schema{{Database: "service", config: cfg.Database}}
	if bus, ok := cfg.Transport.Bus(); ok {
		schemas = append(schemas, &schema{Database: "bus", config: bus})
	}
	r := list(schemas, "", "DATABASE,APPLIED NOW,PENDING", func(s *schema) []any {
		return []any{s.Database, strings.Join(s.Applied, " "), strings.Join(s.Pending, " ")}
	})
	for _, s := range schemas {
		if err := c.examine(ctx, s, apply); err != nil {
			return report{}, err
		}
		if len(s.Pending) > 0 {
			r.verdict = exit(exitAttention, "migrations are pending: run `millrace migrate apply`")
		}
	}
	return r, nil
}

func (c *cli) examine(ctx context.Context, s *schema, apply bool) error {
	db, err := c.connect(ctx, s.config, apply)
	if err != nil {
		return err
	}
	withProgress := slog.New(slog.NewTextHandler(c.err, nil))
	cfg := store.Config{Driver: s.config.Driver, Schema: s.config.Schema, Logger: withProgress}
	steps, err := cfg.Pending(ctx, db)
	s.Applied, s.Pending = []string{}, []string{}
	for _, step := range steps {
		s.Pending = append(s.Pending, step.Name)
	}
	if err == nil && apply {
		s.Applied, s.Pending = s.Pending, s.Applied
		_, err = store.New(ctx, db, cfg)
	}
	return err
}

func (c *cli) sqlCommand() *cobra.Command {
	var tables store.Config
	var from int
	var goose bool
	cmd := c.offline("sql", "Print the migrations, for goose, Flyway or a DBA", func(context.Context) (report, error) {
		if tables.Driver == "" {
			cfg, err := c.config()
			if err != nil {
				return report{}, err
			}
			tables.Driver, tables.Schema = cfg.Database.Driver, cmp.Or(tables.Schema, cfg.Database.Schema)
		}
		steps, err := tables.Migrations()
		if err != nil {
			return report{}, exit(exitUsage, "%w", err)
		}
		if from < 1 || from > len(steps) {
			return report{}, exit(exitUsage, "--from %d: the versions are 1 to %d", from, len(steps))
		}
		type script struct {
			Version int    `json:"version"`
			Name    string `json:"name"`
			SQL     string `json:"sql"`
		}
		var scripts []script
		for _, step := range steps[from-1:] {
			scripts = append(scripts, script(step))
		}
		return report{value: scripts, write: func(p *page) {
			if goose {
				p.say("-- +goose Up")
			}
			for _, s := range scripts {
				p.WriteString("-- Millrace " + s.Name + "\n" + s.SQL)
			}
		}}, nil
	})
	cmd.Flags().StringVar(&tables.Driver, "driver", "", "mysql, postgres or sqlite (default the config's)")
	cmd.Flags().StringVar(&tables.Schema, "schema", "", "the schema of the tables (default the config's, unless --driver is given)")
	cmd.Flags().IntVar(&from, "from", 1, "start at this `version`")
	cmd.Flags().BoolVar(&goose, "goose", false, "add goose's annotation")
	return cmd
}

func (c *cli) configCommand() *cobra.Command {
	const short = "Validate the config and print it with its defaults, secrets hidden; it connects to nothing"
	return group("config", "Check the config file", c.offline("check", short, func(context.Context) (report, error) {
		cfg, err := c.config()
		if err != nil {
			return report{}, err
		}
		if err := cfg.Check(transports...); err != nil {
			return report{}, exit(exitUsage, "%s: %w", c.configPath, err)
		}
		return report{value: cfg, write: func(p *page) { p.WriteString(lines(cfg.String(), "") + "\n") }}, nil
	}))
}
