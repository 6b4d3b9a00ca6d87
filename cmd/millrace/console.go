package main

import (
	"context"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/admin/console"
)

// tokenVariable is not a flag, because every user of a machine can read its command lines.
const tokenVariable = "MILLRACE_CONSOLE_TOKEN"

func (c *cli) consoleCommand() *cobra.Command {
	var address string
	var readOnly, hidePayloads bool
	serve := func(ctx context.Context, name string, open func(console.Config) (*console.Console, error)) error {
		token, set := os.LookupEnv(tokenVariable)
		if token = strings.TrimSpace(token); set && token == "" {
			return exit(exitUsage, "$%s is blank: give it a token, or unset it", tokenVariable)
		}
		web, err := open(console.Config{Token: token, ReadOnly: readOnly, HidePayloads: hidePayloads, Logger: c.logger()})
		if err != nil {
			return exit(exitUsage, "$%s: %w", tokenVariable, err)
		}
		l, err := web.Listen(address)
		if err != nil {
			return exit(exitUsage, "%w\nSee `millrace console --help`.", err)
		}
		c.tell("The console of %s is at http://%s/", name, l.Addr())
		return web.Serve(ctx, l)
	}
	cmd := c.command("console", "Serve the web console until interrupted", cobra.NoArgs, func(ctx context.Context, a *admin.Admin, _ []string) error {
		return serve(ctx, a.Service(), func(cfg console.Config) (*console.Console, error) { return console.New(a, cfg) })
	})
	c.orFleet(cmd, func(ctx context.Context, f *admin.Fleet, _ []string) error {
		return serve(ctx, strings.Join(f.Services(), ", "), func(cfg console.Config) (*console.Console, error) { return console.NewFleet(f, cfg) })
	})
	cmd.Long = cmd.Short + ".\n\nTo listen on any but a loopback address, set a token in $" + tokenVariable + ".\nThe browser asks for it as the password."
	cmd.Flags().StringVar(&address, "listen", console.DefaultAddress, "the `address` to listen on")
	cmd.Flags().BoolVar(&readOnly, "read-only", false, "refuse every change")
	cmd.Flags().BoolVar(&hidePayloads, "hide-payloads", false, "show no payloads, metadata or state of sagas, and refuse downloads and corrections")
	return cmd
}
