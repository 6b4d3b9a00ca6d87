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
	preferred   atomic.Int64 // the name server to ask first

	mu      sync.Mutex
	known   map[string]*route
	masters shares // as of the last list of brokers
}

type route struct {
	shares  shares // replaced, never changed
	checked time.Time
}

// shares is sorted by broker. A broker that has gone away keeps its place with no address, so that no key moves.
type shares []remoting.Share

// reachable leaves out the brokers that are away.
func (s shares) reachable() shares {
	return slices.DeleteFunc(slices.Clone(s), func(share remoting.Share) bool { return share.Addr == "" })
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

// get returns a route that has a reachable broker. It returns errNoTopic only if the brokers themselves have said so.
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

func (r *routes) lookUp(ctx context.Context, topic string) (shares, error) {
	var found shares
	err := r.ask(ctx, func(nameServer string) (err error) {
		found, err = r.client.Route(ctx, nameServer, topic)
		return err
	})
	if remoting.HasCode(err, remoting.NoSuchTopic) {
		// A name server also says this while it has not heard from the topic's brokers.
		found, err = r.askBrokers(ctx, topic)
	}
	if err != nil {
		return nil, err
	}
	if found = r.learn(topic, found); len(found) == 0 {
		return nil, fmt.Errorf("%w %q", errNoTopic, topic)
	} else if len(found.reachable()) == 0 {
		return nil, fmt.Errorf("the brokers of topic %q are away", topic)
	}
	return found, nil
}

func (r *routes) askBrokers(ctx context.Context, topic string) (found shares, err error) {
	brokers, err := r.brokers(ctx)
	for _, broker := range brokers {
		switch share, err := r.client.Share(ctx, broker, topic); {
		case err == nil:
			found = append(found, share)
		case remoting.HasCode(err, remoting.NoSuchTopic):
			r.forget(topic, broker.Broker)
		default:
			return nil, err
		}
	}
	return found, err
}

// learn adds to what is known of a topic, and returns all of that.
func (r *routes) learn(topic string, found shares) shares {
	r.mu.Lock()
	defer r.mu.Unlock()
	known := cmp.Or(r.known[topic], &route{})
	for _, old := range known.shares {
		if !slices.ContainsFunc(found, func(s remoting.Share) bool { return s.Broker == old.Broker }) {
			old.Addr = ""
			found = append(found, old)
		}
	}
	if len(found) > 0 {
		slices.SortFunc(found, func(a, b remoting.Share) int { return cmp.Compare(a.Broker, b.Broker) })
		known.shares, known.checked = found, time.Now()
		r.known[topic] = known
	}
	return found
}

// forget notes that a broker has said that it does not have the topic.
func (r *routes) forget(topic, broker string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if known := r.known[topic]; known != nil {
		known.shares = slices.DeleteFunc(slices.Clone(known.shares), func(s remoting.Share) bool { return s.Broker == broker })
	}
}

// create puts a topic on every broker of the cluster.
func (r *routes) create(ctx context.Context, topic string, queues int) (created shares, err error) {
	brokers, err := r.brokers(ctx)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(brokers, func(b remoting.Share) bool { return b.Cluster != brokers[0].Cluster }) {
		return nil, fmt.Errorf("%w: the name server has several clusters: to create topic %q, name one in the URL, as rocketmq://host:port/%s",
			backends.ErrRefused, topic, brokers[0].Cluster)
	}
	for _, share := range brokers {
		share.ReadQueues, share.WriteQueues, share.Permission = queues, queues, remoting.Readable|remoting.Writable
		if err := r.client.SaveTopic(ctx, topic, share); err != nil {
			return nil, fmt.Errorf("create topic %q: %w", topic, err)
		}
		created = append(created, share)
	}
	return r.learn(topic, created), nil
}

// brokers returns the cluster's brokers that have a master. There is at least one.
func (r *routes) brokers(ctx context.Context) (brokers shares, err error) {
	err = r.ask(ctx, func(nameServer string) error {
		all, err := r.client.Brokers(ctx, nameServer)
		brokers = slices.DeleteFunc(all, func(b remoting.Share) bool { return b.Addr == "" || r.cluster != "" && b.Cluster != r.cluster })
		if err == nil && len(brokers) == 0 {
			return fmt.Errorf("%s knows no broker that is up in cluster %q", nameServer, cmp.Or(r.cluster, "*"))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.masters = brokers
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
