package rocketmq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/rocketmq/internal/remoting"
)

const routeLife = 5 * time.Second

var errNoTopic = errors.New("no broker has the topic")

// routes knows which brokers have each topic. A route that is known is used while it is
// refreshed, so a name server that is down or slow holds up nothing that has worked before.
type routes struct {
	client      *remoting.Client
	nameServers []string
	cluster     string
	start       func(context.Context, func(context.Context)) error
	layouts     *layouts
	preferred   atomic.Int64 // the name server to ask first

	mu      sync.Mutex
	known   map[string]*route
	masters shares // as of the last list of brokers
}

type route struct {
	shares         shares    // replaced, never changed
	found, checked time.Time // when it was looked up, and when that was last tried
}

// shares is sorted by broker. A broker that has gone away keeps its place with no address, so that no key moves.
// So does one that has lost the topic. One that is away and has no queues may or may not have the topic.
type shares []remoting.Share

func isAway(share remoting.Share) bool { return share.Addr == "" }
func isLost(share remoting.Share) bool { return share.Lost }

// reachable leaves out the brokers that are away, or have lost the topic.
func (s shares) reachable() shares {
	return slices.DeleteFunc(slices.Clone(s), func(share remoting.Share) bool { return share.Addr == "" || share.Lost })
}

// away returns an error if a broker is away.
func (s shares) away(topic string) error {
	for _, share := range s {
		if share.Addr == "" {
			return fmt.Errorf("broker %q of topic %q is away: start it, or if it is gone for good, run `millrace transport retire %[1]s`", share.Broker, topic)
		}
	}
	return nil
}

// unsure reports whether the number of the topic's queues is unknown, and with it the queue of every key.
func (s shares) unsure() bool {
	return slices.ContainsFunc(s, func(share remoting.Share) bool { return share.Addr == "" && share.WriteQueues == 0 })
}

// readQueues lists the queues that a consumer can read now.
func (s shares) readQueues(topic string) (queues []remoting.Queue) {
	for _, share := range s.reachable() {
		for id := range share.ReadQueues {
			queues = append(queues, remoting.Queue{Topic: topic, Broker: share.Broker, Addr: share.Addr, ID: id})
		}
	}
	return queues
}

// get fails unless the route has a reachable broker. It returns errNoTopic only if the brokers themselves have said so.
func (r *routes) get(ctx context.Context, topic string) (shares, error) {
	r.mu.Lock()
	known := cmp.Or(r.known[topic], &route{})
	found, stale := known.shares, time.Since(known.checked) > routeLife
	if stale {
		known.checked = time.Now()
	}
	r.mu.Unlock()
	if len(found.reachable()) == 0 {
		return r.lookUp(ctx, topic)
	}
	if stale { // if this fails, the known route stays in use
		_ = r.start(context.Background(), func(ctx context.Context) { _, _ = r.lookUp(ctx, topic) })
	}
	return found, nil
}

// use is get for a caller that will send or consume. It saves the topic's layout first.
func (r *routes) use(ctx context.Context, topic string) (shares, error) {
	found, err := r.get(ctx, topic)
	if err != nil {
		return found, err
	}
	r.mu.Lock()
	known := cmp.Or(r.known[topic], &route{})
	r.mu.Unlock()
	if time.Since(known.found) > routeLife { // an operator may have retired a broker of it since
		return found, nil
	}
	return found, r.layouts.save(ctx, topic, known.shares)
}

// lookUp also returns the route with an error that says that no broker of it is reachable.
func (r *routes) lookUp(ctx context.Context, topic string) (shares, error) {
	expected, err := r.layouts.expected(ctx, topic)
	if err != nil {
		return nil, err
	}
	var found shares
	err = r.ask(ctx, func(nameServer string) (err error) {
		found, err = r.client.Route(ctx, nameServer, topic)
		return err
	})
	if err != nil && !remoting.HasCode(err, remoting.NoSuchTopic) {
		return nil, err
	}
	for _, share := range found {
		delete(expected, share.Broker)
	}
	// A name server knows nothing of a broker that it has not heard from lately.
	if len(found) == 0 || len(expected) > 0 {
		others, err := r.askBrokers(ctx, topic, expected, len(found) == 0)
		if err != nil {
			return nil, err
		}
		found = append(found, others...)
	}
	if r.learn(topic, found); len(found.reachable()) == 0 {
		return found, cmp.Or(found.away(topic), fmt.Errorf("%w %q", errNoTopic, topic))
	}
	return found, nil
}

// askBrokers asks the expected brokers for their shares, and with all set, the cluster's others too.
func (r *routes) askBrokers(ctx context.Context, topic string, expected map[string]int, all bool) (found shares, err error) {
	listed, err := r.brokers(ctx)
	if err != nil {
		return nil, err
	}
	addrs := map[string]string{}
	for _, broker := range listed {
		addrs[broker.Broker] = broker.Addr
		if _, known := expected[broker.Broker]; all && !known && !r.isForeign(broker) {
			expected[broker.Broker] = 0
		}
	}
	for broker, queues := range expected {
		found = append(found, remoting.Share{Broker: broker, Addr: addrs[broker], ReadQueues: queues, WriteQueues: queues})
	}
	found, err = r.probe(ctx, topic, found)
	return slices.DeleteFunc(found, func(share remoting.Share) bool { return share.Lost && share.WriteQueues == 0 }), err
}

// probe asks brokers for their own shares, all at once. One that does not answer counts as away, though a name server lists it for two minutes.
func (r *routes) probe(ctx context.Context, topic string, brokers shares) (shares, error) {
	found := slices.Clone(brokers)
	var asking errgroup.Group
	for i, broker := range brokers {
		asking.Go(func() (err error) {
			if broker.Addr == "" {
				return nil
			}
			found[i], err = r.client.Share(ctx, broker, topic)
			// With one broker, its own error says more than "away".
			if err == nil || len(brokers) == 1 && broker.WriteQueues > 0 || errors.Is(err, backends.ErrDenied) || errors.Is(err, remoting.ErrUnsupported) {
				return err
			}
			found[i].Addr = ""
			return ctx.Err()
		})
	}
	return found, asking.Wait()
}

// learn makes found the topic's route.
func (r *routes) learn(topic string, found shares) {
	slices.SortFunc(found, func(a, b remoting.Share) int { return cmp.Compare(a.Broker, b.Broker) })
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(found) == 0 {
		delete(r.known, topic)
	} else {
		r.known[topic] = &route{shares: found, found: time.Now(), checked: time.Now()}
	}
}

// create puts a new topic on every broker of the cluster that answers.
func (r *routes) create(ctx context.Context, topic string, queues int) (shares, error) {
	brokers, err := r.brokers(ctx)
	if err != nil {
		return nil, err
	}
	if brokers = slices.DeleteFunc(brokers, r.isForeign); slices.ContainsFunc(brokers, func(b remoting.Share) bool { return b.Cluster != brokers[0].Cluster }) {
		return nil, fmt.Errorf("%w: the name server has several clusters: to create topic %q, name one in the URL, as rocketmq://host:port/%s",
			backends.ErrRefused, topic, brokers[0].Cluster)
	}
	for i := range brokers {
		brokers[i].ReadQueues, brokers[i].WriteQueues = queues, queues
	}
	if brokers, err = r.probe(ctx, topic, brokers); err != nil {
		return nil, err
	}
	return r.restore(ctx, topic, slices.DeleteFunc(brokers, isAway))
}

// restore creates the shares that are lost.
func (r *routes) restore(ctx context.Context, topic string, route shares) (shares, error) {
	if !slices.ContainsFunc(route, isLost) {
		return route, nil
	}
	route = slices.Clone(route)
	for i := range route {
		if share := &route[i]; share.Lost {
			share.Lost, share.Permission = false, remoting.Readable|remoting.Writable
			if err := r.client.SaveTopic(ctx, topic, *share); err != nil {
				return nil, fmt.Errorf("create topic %q: %w", topic, err)
			}
		}
	}
	r.learn(topic, route)
	return route, nil
}

// isForeign reports whether a broker belongs to another cluster than the URL names.
func (r *routes) isForeign(broker remoting.Share) bool {
	return r.cluster != "" && broker.Cluster != r.cluster
}

// brokers returns the brokers that have a master. At least one is in our cluster.
func (r *routes) brokers(ctx context.Context) (brokers shares, err error) {
	var own shares
	err = r.ask(ctx, func(nameServer string) error {
		all, err := r.client.Brokers(ctx, nameServer)
		brokers = slices.DeleteFunc(all, isAway)
		if own = slices.DeleteFunc(slices.Clone(brokers), r.isForeign); err == nil && len(own) == 0 {
			return fmt.Errorf("%s knows no broker that is up in cluster %q", nameServer, cmp.Or(r.cluster, "*"))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.masters = own
	return brokers, nil
}

// knownMasters has each address once.
func (r *routes) knownMasters() shares {
	r.mu.Lock()
	defer r.mu.Unlock()
	all := slices.Clone(r.masters)
	for _, known := range r.known {
		all = append(all, known.shares.reachable()...)
	}
	slices.SortFunc(all, func(a, b remoting.Share) int { return cmp.Compare(a.Addr, b.Addr) })
	return slices.CompactFunc(all, func(a, b remoting.Share) bool { return a.Addr == b.Addr })
}

// ask tries the name servers until one succeeds, and returns the errors of all if none does.
func (r *routes) ask(ctx context.Context, try func(nameServer string) error) (failures error) {
	first := int(r.preferred.Load())
	for n := range r.nameServers {
		i := (first + n) % len(r.nameServers)
		err := try(r.nameServers[i])
		if err == nil {
			return nil
		}
		if !remoting.HasCode(err, remoting.NoSuchTopic) {
			// Also when ctx has ended: a caller with little time must not meet the same silent server each time.
			r.preferred.CompareAndSwap(int64(i), int64((i+1)%len(r.nameServers)))
		}
		if failures = errors.Join(failures, err); ctx.Err() != nil {
			break
		}
	}
	return fmt.Errorf("ask the name server: %w", failures)
}
