package main

import (
	"cmp"
	"context"
	"os"
	"os/user"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/store"
)

func (c *cli) retireCommand() *cobra.Command {
	return c.confirming(&cobra.Command{
		Use: "retire BROKER", Short: "Stop waiting for a RocketMQ broker that is gone for good", Args: cobra.ExactArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error { return c.print(c.retire(cmd.Context(), args[0])) },
	})
}

// retire needs only the database. Running instances read the notes again every few seconds.
func (c *cli) retire(ctx context.Context, broker string) (report, error) {
	cfg, err := c.config()
	if err != nil {
		return report{}, err
	}
	pool, err := c.connect(ctx, cfg.Database)
	if err != nil {
		return report{}, err
	}
	st, err := store.New(ctx, pool, store.Config{Driver: cfg.Database.Driver, Schema: cfg.Database.Schema, SkipMigrations: true, Logger: c.logger()})
	if err != nil {
		return report{}, err
	}
	db := instance.Of(st)
	notes, err := tables.Marks.BrokerNotes(ctx, db.Pool(), cfg.Service, "")
	if err != nil {
		return report{}, err
	}
	var known []string
	for _, note := range notes {
		known = append(known, note.Broker)
	}
	if slices.Sort(known); !slices.Contains(known, broker) {
		return report{}, exit(exitNotFound, "%s remembers no broker %q, only these: %q", cfg.Service, broker, slices.Compact(known))
	}
	if err := c.confirm(ctx, "Leave behind whatever broker %s still holds for %s, and share its keys among the other brokers?", broker, cfg.Service); err != nil {
		return report{}, err
	}
	notes = slices.DeleteFunc(notes, func(note tables.BrokerNote) bool { return note.Broker != broker })
	return done("Retired broker %s. Running instances go on without it within 15 seconds. Do the same for each other service that uses it.", broker),
		db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error {
			_, err := tables.Audit.Write(ctx, tx, tables.Action{Service: cfg.Service, Actor: c.operator(), Action: "retire", Target: "broker " + broker})
			return cmp.Or(err, tables.Marks.DeleteBrokerNotes(ctx, tx.Querier, cfg.Service, notes))
		})
}

func (c *cli) operator() string {
	current, _ := user.Current() // a container may have no entry for its user
	host, _ := os.Hostname()
	return cmp.Or(strings.TrimSpace(c.actor), cmp.Or(current, &user.User{Username: "unknown"}).Username+"@"+host)
}
