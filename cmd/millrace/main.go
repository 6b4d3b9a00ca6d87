// Command millrace shows an operator what a Millrace service is doing, and sets it right. It needs
// only the service's config file, and works while the service is down. See docs/operations.md.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"strconv"
	"syscall"

	_ "github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/spf13/cobra"
	_ "modernc.org/sqlite"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/mask"
)

// Exit codes.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitNotFound    = 3
	exitRefused     = 4
	exitAttention   = 5
	exitInterrupted = 130
)

const about = `See what a Millrace service is doing, and set it right. The service need not be running.

Exit codes:
  0    done
  1    failed: the database or the broker did not answer, say
  2    the command line or the config is wrong
  3    no such message, entry, job or handler
  4    refused, not confirmed, or partly skipped
  5    the check found something: lost messages, a job that did not succeed, or pending migrations
  130  interrupted`

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills
	c := &cli{in: os.Stdin, out: os.Stdout, err: os.Stderr}
	os.Exit(c.run(ctx, os.Args[1:]))
}

func (c *cli) root() *cobra.Command {
	root := &cobra.Command{Use: "millrace", Long: about, SilenceUsage: true, SilenceErrors: true}
	if build, ok := debug.ReadBuildInfo(); ok {
		root.Version = build.Main.Version
	}
	flags := root.PersistentFlags()
	config := cmp.Or(os.Getenv("MILLRACE_CONFIG"), "millrace.yaml")
	flags.StringArrayVarP(&c.configs, "config", "c", []string{config}, "the service's config `file`, also $MILLRACE_CONFIG; repeat it for several services")
	flags.Lookup("config").DefValue = strconv.Quote(config) // and not a list
	flags.Var(filled[string]{&c.service}, "service", "the `name` of the service to work on, among several configs")
	flags.BoolVar(&c.json, "json", false, "print JSON")
	flags.StringVar(&c.actor, "actor", os.Getenv("MILLRACE_ACTOR"), "the `name` to record changes under, also $MILLRACE_ACTOR (default user@host)")
	root.AddCommand(
		c.statusCommand(), c.orFleet(c.traceCommand(), c.follow), c.orFleet(c.searchCommand(), c.follow), c.followCommand(), c.auditCommand(), c.instancesCommand(), c.cronCommand(),
		c.poisonCommand(), c.jobsCommand(), c.reconcileCommand(), c.resendCommand(), c.eraseCommand(), c.cancelCommand(),
		c.switching("pause", "Stop a handler, or forwarding, in every instance", (*admin.Admin).Pause, (*admin.Admin).PauseForwarding),
		c.switching("resume", "Undo a pause", (*admin.Admin).Resume, (*admin.Admin).ResumeForwarding),
		c.subscriptionCommand(), c.transportCommand(), c.scheduledCommand(), c.preparedCommand(), c.sagaCommand(),
		c.migrateCommand(), c.configCommand(), c.consoleCommand(),
	)
	return root
}

// run returns the exit code.
func (c *cli) run(ctx context.Context, args []string) int {
	defer c.close()
	root := c.root()
	root.SetArgs(args)
	root.SetOut(c.out)
	root.SetErr(c.err)
	started := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := c.checkFlags(cmd)
		started = err == nil
		return err
	}
	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return 0
	case ctx.Err() != nil:
		c.tell("millrace: interrupted")
		return exitInterrupted
	}
	c.tell("millrace: %s", lines(mask.Secrets(err.Error()), "  "))
	if e, ok := errors.AsType[exitError](err); ok {
		return e.code
	}
	switch {
	case !started:
		c.tell("See `%s --help`.", cmd.CommandPath())
		return exitUsage
	case errors.Is(err, admin.ErrNotFound):
		return exitNotFound
	case errors.Is(err, admin.ErrRefused):
		return exitRefused
	}
	return exitFailed
}

type exitError struct {
	error
	code int
}

func exit(code int, format string, args ...any) error {
	return exitError{fmt.Errorf(format, args...), code}
}

// group returns a command that only holds others. Cobra's own answer to a misspelt one is help and success.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.AddCommand(commands...)
	return cmd
}
