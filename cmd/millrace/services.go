package main

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/router"
)

// fleetTransportTimeout is shorter than a fleet's patience, so that a bus which hangs does not look like a database that is down.
const fleetTransportTimeout = 3 * time.Second

// many reports whether the command is about several services.
func (c *cli) many() bool { return len(c.configs) > 1 && c.service == "" }

func (c *cli) loadConfigs() (configs []router.Config, names []string, _ error) {
	for _, path := range c.configs {
		cfg, err := router.LoadConfig(path)
		if err != nil {
			return nil, nil, exit(exitUsage, "%w", err)
		}
		if i := slices.Index(names, cfg.Service); i >= 0 {
			return nil, nil, exit(exitUsage, "%s and %s are both for service %s: give each service once", c.configs[i], path, cfg.Service)
		}
		configs, names = append(configs, cfg), append(names, cfg.Service)
	}
	return configs, names, nil
}

// config returns the config of the one service that a command is about.
func (c *cli) config() (router.Config, error) {
	configs, names, err := c.loadConfigs()
	i := slices.Index(names, c.service)
	switch {
	case err != nil:
		return router.Config{}, err
	case c.many():
		return router.Config{}, exit(exitUsage, "this command works on one service: add --service NAME, with one of %s", strings.Join(names, ", "))
	case c.service == "":
		i = 0
	case i < 0:
		return router.Config{}, exit(exitUsage, "--service %s: the configs are for %s", c.service, strings.Join(names, ", "))
	}
	c.configPath = c.configs[i]
	return configs[i], nil
}

// fleet returns all services of the command line. It uses the admin that the caller has opened, if any.
func (c *cli) fleet(opened *admin.Admin) (*admin.Fleet, error) {
	if c.all != nil {
		return c.all, nil
	}
	_, names, err := c.loadConfigs()
	if err != nil {
		return nil, err
	}
	members := make([]admin.FleetMember, len(names))
	for i, name := range names {
		members[i] = admin.FleetMember{Service: name, Open: func(ctx context.Context) (*admin.Admin, error) { return c.openMember(ctx, c.configs[i]) }}
		if opened != nil && opened.Service() == name {
			members[i].Open = func(context.Context) (*admin.Admin, error) { return opened, nil }
		}
	}
	c.all, err = admin.OpenFleet(members...)
	return c.all, err
}

// openMember runs in the background, and may still be trying when the program ends.
func (c *cli) openMember(ctx context.Context, config string) (*admin.Admin, error) {
	own := &cli{err: c.err, actor: c.actor, configs: []string{config}, transportTimeout: fleetTransportTimeout}
	a, err := own.admin(ctx)
	if err != nil {
		own.close()
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.opened = append(c.opened, own.opened...)
	return a, nil
}

// anyAdmin returns a service that answers, for its clock.
func (c *cli) anyAdmin(ctx context.Context) (*admin.Admin, error) {
	f, err := c.fleet(nil)
	if err != nil {
		return nil, err
	}
	for _, service := range f.Services() {
		a, failure := f.Admin(ctx, service)
		if failure == nil {
			return a, nil
		}
		err = errors.Join(err, failure)
	}
	return nil, err
}

// orFleet gives a command another body for when it is about several services.
func (c *cli) orFleet(cmd *cobra.Command, do func(ctx context.Context, f *admin.Fleet, args []string) (report, error)) *cobra.Command {
	one := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !c.many() {
			return one(cmd, args)
		}
		f, err := c.fleet(nil)
		if err != nil {
			return err
		}
		return c.print(do(cmd.Context(), f, args))
	}
	return cmd
}

// tellUnchecked names what a command could not look at. It fails if that includes a database.
func (c *cli) tellUnchecked(unchecked []admin.Unchecked) error {
	for _, u := range unchecked {
		c.tell("Not checked: %s.", line(u.Reason))
	}
	return incomplete(unchecked)
}

func incomplete(unchecked []admin.Unchecked) error {
	var names []string
	for _, u := range unchecked {
		if u.Unreachable && !slices.Contains(names, u.Service) {
			names = append(names, u.Service)
		}
	}
	if names == nil {
		return nil
	}
	return exit(exitFailed, "the result is not complete: there was no answer from %s", strings.Join(names, ", "))
}
