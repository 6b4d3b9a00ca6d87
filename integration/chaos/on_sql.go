//go:build unix

package main

import (
	"context"
	"log/slog"
	"slices"

	"github.com/millrace-go/millrace/internal/servers"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/store"
)

var (
	// overSQL uses the service's own database, so it has no broker.
	overSQL = &transport{"SQL", slices.Concat(serviceFaults, storageFaults), func(tester) broker { return broker{} }}
	overBus = &transport{"SQL bus", slices.Concat(serviceFaults, brokerFaults, []fault{killDatabase}), startBus}
)

func startBus(t tester) broker {
	server := startDatabase(t, "postgres")
	// Whoever empties the bus also migrates it again.
	run := func(statement string) func(context.Context) error {
		return func(ctx context.Context) error {
			db, err := router.DatabaseConfig{Driver: "postgres", DSN: server.URL()}.Open()
			if err != nil {
				return err
			}
			defer db.Close()
			if _, err := db.ExecContext(ctx, statement); err != nil {
				return err
			}
			_, err = store.New(ctx, db, store.Config{Driver: "postgres", Logger: slog.New(slog.DiscardHandler)})
			return err
		}
	}
	return broker{
		urls: []string{server.URL()}, nodes: []*servers.Server{server},
		purge: run("DELETE FROM millrace_queue; DELETE FROM millrace_holders"), wipe: run("DROP SCHEMA public CASCADE; CREATE SCHEMA public"),
	}
}
