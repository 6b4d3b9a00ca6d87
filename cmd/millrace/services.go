package main

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/router"
)

// fleetTransportTimeout is shorter than a fleet's patience, so that a bus which hangs does not look like a database that is down.
const fleetTransportTimeout = 3 * time.Second

// configFlag is --config. Its first use replaces the default, and each further one adds a service.
type configFlag struct {
	paths []string
	set   bool
}

func (*configFlag) Type() string     { return "string" }
func (f *configFlag) String() string { return strings.Join(f.paths, ", ") }

func (f *configFlag) Set(path string) error {
	if !f.set {
		f.paths, f.set = nil, true
	}
	f.paths = append(f.paths, path)
	return nil
}

// many reports whether the command is about several services.
func (c *cli) many() bool { return len(c.configs.paths) > 1 && c.service == "" }

func (c *cli) loadConfigs() (configs []router.Config, names []string, _ error) {
	for _, path := range c.configs.paths {
		cfg, err := router.LoadConfig(path)
		if err != nil {
			return nil, nil, exit(exitUsage, "%w", err)
		}
		if i := slices.Index(names, cfg.Service); i >= 0 {
			return nil, nil, exit(exitUsage, "%s and %s are both for service %s: give each service once", c.configs.paths[i], path, cfg.Service)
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
	c.configPath = c.configs.paths[i]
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
		l := &lateService{parent: c, path: c.configs.paths[i]}
		members[i], c.opened = admin.FleetMember{Service: name, Open: l.open}, append(c.opened, l)
		if opened != nil && opened.Service() == name {
			members[i].Open = func(context.Context) (*admin.Admin, error) { return opened, nil }
		}
	}
	c.all, err = admin.OpenFleet(members...)
	return c.all, err
}

// lateService connects in the background, and may still be trying when the program ends.
type lateService struct {
	parent *cli
	path   string

	mu        sync.Mutex
	connected *cli
}

func (l *lateService) open(ctx context.Context) (*admin.Admin, error) {
	own := &cli{err: l.parent.err, actor: l.parent.actor, configs: configFlag{paths: []string{l.path}}, transportTimeout: fleetTransportTimeout}
	a, err := own.admin(ctx)
	if err != nil {
		own.close()
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.connected = own
	return a, nil
}

// Close closes what open has connected.
func (l *lateService) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.connected != nil {
		l.connected.close()
	}
	return nil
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
func (c *cli) orFleet(cmd *cobra.Command, do func(ctx context.Context, f *admin.Fleet, args []string) error) *cobra.Command {
	one := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !c.many() {
			return one(cmd, args)
		}
		f, err := c.fleet(nil)
		if err != nil {
			return err
		}
		return do(cmd.Context(), f, args)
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
