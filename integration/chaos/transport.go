//go:build unix

package main

import (
	"context"
	"slices"

	"github.com/millrace-go/millrace/internal/servers"
)

// A transport is a kind of broker. To add one, describe it in a file of its own, link it in the
// variable transports, and list a setting with it in stormy. If it has wipe or purge, that also gives it a sabotage.
type transport struct {
	name string
	// faults is what a storm on it suffers, the commonest in life more than once.
	faults []fault
	start  func(tester) broker
}

// A broker is the running servers of a transport.
type broker struct {
	// urls lead to it with no link in between.
	urls []string
	// nodes are what kill strikes, one at a time.
	nodes []*servers.Server
	// purge deletes the waiting messages, and leaves the servers running. wipe leaves the broker running as if it were new.
	purge, wipe func(context.Context) error

	// The rest is optional.

	// reach returns a process's URLs, and its link to each node. Without it, a link goes in front of each node's URL.
	reach func(instance int) ([]string, []*servers.Link)
	// settle waits until what the running service has declared can survive a kill.
	settle func(*world)
	// leader returns the node that leads one of the service's queues.
	leader     func(ctx context.Context, queue int) (*servers.Server, error)
	nameServer *servers.Server
	// failOver kills the primary, and returns when another node has its place.
	failOver func(context.Context) error
}

var (
	killService  = fault{action: kill, target: onService}
	killBroker   = fault{action: kill, target: onBroker}
	killDatabase = fault{action: kill, target: onDatabase}

	serviceFaults = []fault{killService, killService, {action: freeze, target: onService}}
	storageFaults = slices.Concat([]fault{{action: flush, target: onRedis}}, outages(onDatabase), outages(onRedis))
	// brokerFaults is all that can happen to a broker.
	brokerFaults = append(outages(onBroker), fault{action: purge, target: onBroker}, fault{action: wipe, target: onBroker})
)

// outages returns the ways to keep the service from a server.
func outages(of target) []fault {
	return []fault{{action: kill, target: of}, {action: cut, target: of}, {action: stall, target: of}, {action: halfOpen, target: of}}
}
