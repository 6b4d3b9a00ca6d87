package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/millrace-go/millrace/admin"
)

func (c *cli) switching(verb, short string, handler func(*admin.Admin, context.Context, string) error, forwarding func(*admin.Admin, context.Context) error) *cobra.Command {
	var outbox bool
	oneTarget := func(_ *cobra.Command, args []string) error {
		if outbox && len(args) == 0 || !outbox && len(args) == 1 {
			return nil
		}
		return errors.New("name one handler, or pass --forwarding")
	}
	cmd := c.command(verb+" HANDLER|--forwarding", short, oneTarget, func(ctx context.Context, a *admin.Admin, args []string) (report, error) {
		if outbox {
			return change(a, "Forwarding is "+verb+"d.", func(a *admin.Admin) error { return forwarding(a, ctx) })
		}
		return change(a, "Handler "+args[0]+" is "+verb+"d.", func(a *admin.Admin) error { return handler(a, ctx, args[0]) })
	})
	cmd.Flags().BoolVar(&outbox, "forwarding", false, "the outbox's forwarder, instead of a handler")
	cmd.ValidArgsFunction = c.completeNames("handler")
	return cmd
}

func (c *cli) transportCommand() *cobra.Command {
	drain := c.command("drain", "Move what the transport holds for the stopped service into its database", cobra.NoArgs,
		func(ctx context.Context, a *admin.Admin, _ []string) (report, error) {
			moved, err := a.DrainTransport(ctx)
			return done("Moved %s into the database. The service can now start on another transport.", messages(moved)), err
		})
	abandon := c.command("abandon", "Leave a transport that is gone, without looking at what it holds", cobra.NoArgs,
		func(ctx context.Context, a *admin.Admin, _ []string) (report, error) {
			if err := c.confirm(ctx, "Leave behind whatever the transport still holds for %s?", a.Service()); err != nil {
				return report{}, err
			}
			return done("The service can now start on another transport. After that, `millrace resend` finds what was left behind."), a.AbandonTransport(ctx)
		})
	retire := c.command("retire BROKER", "Stop waiting for a RocketMQ broker that is gone for good", cobra.ExactArgs(1),
		func(ctx context.Context, a *admin.Admin, args []string) (report, error) {
			if err := c.confirm(ctx, "Leave behind whatever broker %s still holds for %s, and share its keys among the other brokers?", args[0], a.Service()); err != nil {
				return report{}, err
			}
			return done("Retired broker %s. Running instances go on without it within 15 seconds. Do the same for each other service that uses it.", args[0]), a.RetireBroker(ctx, args[0])
		})
	return group("transport", "Leave a transport, or one of its brokers", drain, c.confirming(abandon), c.confirming(retire))
}

func (c *cli) subscriptionCommand() *cobra.Command {
	remove := c.command("remove HANDLER", "Stop collecting for a handler; what it still holds becomes poison", cobra.ExactArgs(1),
		func(ctx context.Context, a *admin.Admin, args []string) (report, error) {
			if err := c.confirm(ctx, "Remove the subscription of %s, which must be stopped everywhere?", args[0]); err != nil {
				return report{}, err
			}
			kept, err := a.RemoveSubscription(ctx, args[0])
			return done("Removed %s, and put %s in the poison store.", args[0], messages(kept)), err
		})
	remove.ValidArgsFunction = c.completeNames("handler")

	order := func(_ *cobra.Command, args []string) error {
		if args[1] != "ordered" && args[1] != "unordered" {
			return fmt.Errorf("%q is neither ordered nor unordered", args[1])
		}
		return nil
	}
	set := c.command("set HANDLER ordered|unordered", "Change whether a stopped handler is ordered", cobra.MatchAll(cobra.ExactArgs(2), order),
		func(ctx context.Context, a *admin.Admin, args []string) (report, error) {
			moved, err := a.SetOrdered(ctx, args[0], args[1] == "ordered")
			return done("Handler %s is %s. Moved %s from the broker to its own queue.", args[0], args[1], messages(moved)), err
		})
	set.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) == 0 {
			return c.completeNames("handler")(cmd, args, typed)
		}
		return []string{"ordered", "unordered"}, cobra.ShellCompDirectiveNoFileComp
	}
	return group("subscription", "Remove a handler's subscription, or change its order", c.confirming(remove), set)
}
