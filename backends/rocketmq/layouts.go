package rocketmq

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/millrace-go/millrace/backends"
)

const (
	layoutSubject = "queues"
	reloadTimeout = 2 * time.Second
)

// layouts remembers how many queues each broker has of each topic, which decides the queue of every key.
// A name server forgets a broker that is down, so without this a process that starts then would move keys.
type layouts struct {
	memory backends.Memory
	notes  atomic.Pointer[notes] // replaced, never changed

	turn   *semaphore.Weighted // for the memory, and for loaded
	loaded time.Time
}

func newLayouts(memory backends.Memory) *layouts {
	return &layouts{memory: memory, turn: semaphore.NewWeighted(1)}
}

// load reads the memory again now and then, to learn of peers' notes and of retired brokers. One query serves all topics.
func (l *layouts) load(ctx context.Context) (notes, error) {
	if err := l.turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer l.turn.Release(1)
	known := l.notes.Load()
	if known != nil {
		if time.Since(l.loaded) < routeLife {
			return *known, nil
		}
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, reloadTimeout)
		defer cancel()
	}
	switch fresh, err := l.memory.Load(ctx, layoutSubject); {
	case err == nil:
		known = &fresh
	case known == nil:
		return nil, fmt.Errorf("read the topics' brokers from the database: %w", err)
	}
	l.notes.Store(known)
	l.loaded = time.Now()
	return *known, nil
}

// expected returns the queues of a topic, by broker. Any broker that is known may have a new topic, so then it names them all, with 0.
func (l *layouts) expected(ctx context.Context, topic string) (map[string]int, error) {
	all, err := l.load(ctx)
	name, own, others := nickname(topic), map[string]int{}, map[string]int{}
	for note, queues := range all {
		if others[note.Broker] = 0; note.Name == name {
			own[note.Broker] = int(queues)
		}
	}
	if len(own) == 0 {
		return others, err
	}
	return own, err
}

// save writes only what has changed. It leaves out the brokers that are not reachable, because an operator may just have retired one.
func (l *layouts) save(ctx context.Context, topic string, route shares) error {
	name, known, changed := nickname(topic), l.notes.Load(), notes{}
	if known == nil || route.unsure() {
		return nil
	}
	for _, share := range route.reachable() {
		if note, queues := (backends.Note{Broker: share.Broker, Name: name}), int64(min(share.ReadQueues, share.WriteQueues)); (*known)[note] != queues {
			changed[note] = queues
		}
	}
	if len(changed) == 0 {
		return nil
	}
	if err := l.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer l.turn.Release(1)
	if err := l.memory.Save(ctx, layoutSubject, changed); err != nil {
		return fmt.Errorf("save the brokers of topic %q in the database: %w", topic, err)
	}
	l.notes.Store(new(merged(*l.notes.Load(), changed)))
	return nil
}
