package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net"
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
		web, err := open(console.Config{Token: cmp.Or(token, rand.Text()), ReadOnly: readOnly, HidePayloads: hidePayloads, Logger: c.logger()})
		if err != nil {
			return exit(exitUsage, "$%s: %w", tokenVariable, err)
		}
		l, err := web.Listen(address)
		if err != nil {
			return exit(exitUsage, "%w\nSee `millrace console --help`.", err)
		}
		where := "http://" + l.Addr().String() + "/"
		if at, ok := l.Addr().(*net.TCPAddr); ok && at.IP.IsUnspecified() { // no browser opens that address
			where = fmt.Sprintf("http://127.0.0.1:%d/", at.Port)
		}
		if !set { // a given token outlives this process, so it is never printed
			where = web.SignInLink(where, strings.TrimSpace(c.actor))
		}
		c.tell("The console of %s is at %s", name, where)
		return web.Serve(ctx, l)
	}
	cmd := c.command("console", "Serve the web console until interrupted", cobra.NoArgs, func(ctx context.Context, a *admin.Admin, _ []string) (report, error) {
		return report{}, serve(ctx, a.Service(), func(cfg console.Config) (*console.Console, error) { return console.New(a, cfg) })
	})
	c.orFleet(cmd, func(ctx context.Context, f *admin.Fleet, _ []string) (report, error) {
		return report{}, serve(ctx, strings.Join(f.Services(), ", "), func(cfg console.Config) (*console.Console, error) { return console.NewFleet(f, cfg) })
	})
	cmd.Long = cmd.Short + ".\n\nIt makes a token, and prints a link that signs in with it.\nTo use a token of your own, set $" + tokenVariable + ". The console's first page then asks for it."
	cmd.Flags().StringVar(&address, "listen", console.DefaultAddress, "the `address` to listen on")
	cmd.Flags().BoolVar(&readOnly, "read-only", false, "refuse every change")
	cmd.Flags().BoolVar(&hidePayloads, "hide-payloads", false, "show no payloads, metadata or state of sagas, and refuse downloads and corrections")
	return cmd
}
