// Package seal encrypts payloads and saga state with AES-256-GCM.
package seal

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/fault"
)

// ErrUnknownKey is exported by package router.
var ErrUnknownKey = errors.New("no key has this id")

var errNoKeys = errors.New("this process has no keys: use a router with encryption.key_variables, or router.WithKeys")

type keyError struct{ error }

func (e keyError) Unwrap() error { return e.error }

// LacksKey reports whether err is about a key that is unknown, or cannot be fetched.
func LacksKey(err error) bool {
	_, lacks := errors.AsType[keyError](err)
	return lacks
}

// Keys is router.Keys.
type Keys interface {
	Current(ctx context.Context, topic string) (id string, err error)
	Key(ctx context.Context, id string) ([]byte, error)
}

// A Sealer knows which topics are sealed, and keeps their keys.
//
// Its errors say whose fault they are. Trouble with the source of the keys is an outage, and bad data is permanent.
// An unknown key uses attempts: a deploy may bring the key, but a forged id must not wait for ever.
type Sealer struct {
	log           *slog.Logger
	record        Record
	service       string
	keys          Keys
	current, byID *cache
	life          context.Context
	stop          context.CancelFunc

	topics    atomic.Pointer[topics]
	mu        sync.Mutex      // orders the changes of topics, and guards unwritten
	unwritten map[string]bool // what the record must still be told: whether each topic is sealed

	refreshing sync.Mutex
	refreshAt  atomic.Int64 // when the record is next read, in Unix nanoseconds
}

// New returns a sealer that has no keys until [Sealer.Configure]. The record may be nil.
func New(record Record, log *slog.Logger) *Sealer {
	s := &Sealer{log: log, record: record, unwritten: map[string]bool{}}
	s.life, s.stop = context.WithCancel(context.Background())
	s.topics.Store(&topics{})
	return s
}

// Configure sets the modes of the config, and the keys, which may be nil. Call it before anything is published or handled.
// The sealer keeps the service's part of the record up to date. With no service it only reads the record.
func (s *Sealer) Configure(service string, modes map[string]string, keys Keys) {
	s.service, s.keys = service, keys
	s.change(func(t *topics) {
		t.listed = maps.Clone(modes)
		for topic, mode := range modes {
			s.unwritten[topic] = seals(mode)
		}
	})
	s.byID = newCache(s.life, s.log, func(ctx context.Context, id string) (*key, error) {
		secret, err := keys.Key(ctx, id)
		if err != nil {
			return nil, err
		}
		return newKey(id, secret)
	})
	s.current = newCache(s.life, s.log, func(ctx context.Context, topic string) (*key, error) {
		id, err := keys.Current(ctx, topic)
		if err != nil {
			return nil, err
		}
		if envelope.CheckName("key", id) != nil { // not quoted: it may be the key itself
			return nil, errors.New("its id must have 1 to 100 characters of A-Z a-z 0-9 _ . : -")
		}
		return s.key(ctx, id)
	})
}

// Close ends what the sealer does in the background.
func (s *Sealer) Close() error {
	s.stop()
	s.refreshing.Lock() // waits for a refresh
	defer s.refreshing.Unlock()
	return nil
}

// Warm fetches the keys that seal, so that no transaction has to wait for them.
func (s *Sealer) Warm(ctx context.Context, failed func(error)) {
	t, names := s.topics.Load(), map[string]string{}
	maps.Copy(names, t.listed)
	maps.Copy(names, t.declared)
	var fetching sync.WaitGroup
	for topic := range names {
		if s.Seals(topic) {
			fetching.Go(func() {
				if _, err := s.currentKey(ctx, topic); err != nil {
					failed(err)
				}
			})
		}
	}
	fetching.Wait()
}

// Seal encrypts with the topic's current key. The result opens only for the same place.
func (s *Sealer) Seal(ctx context.Context, topic, place string, plain []byte) ([]byte, error) {
	k, err := s.currentKey(ctx, topic)
	if err != nil {
		return nil, err
	}
	return k.seal(place, plain)
}

// Open undoes [Sealer.Seal].
func (s *Sealer) Open(ctx context.Context, place string, data []byte) ([]byte, error) {
	p, err := split(data)
	if err != nil {
		return nil, err
	}
	k, err := s.key(ctx, p.keyID)
	if err != nil {
		return nil, err
	}
	plain, err := k.open(place, p)
	return plain, fault.Permanent.Mark(err)
}

// DigestKey returns the secret for digests of payloads that are sealed with a key. A digest without a secret would let a reader test guesses.
// The secret tells nothing about the key. Callers share the slice, and must not change it. The errors are those of [Sealer.Open].
func (s *Sealer) DigestKey(ctx context.Context, keyID string) ([]byte, error) {
	k, err := s.key(ctx, keyID)
	if err != nil {
		return nil, err
	}
	return k.digest, nil
}

func (s *Sealer) currentKey(ctx context.Context, topic string) (*key, error) {
	if s.keys == nil {
		err := errNoKeys
		if services := s.topics.Load().recorded[topic]; services != nil {
			err = fmt.Errorf("the database says that service %s seals topic %s, and %w; to stop sealing it, start that service with the mode accept",
				strings.Join(services, ", "), topic, err)
		}
		return nil, fault.Outage.Mark(keyError{err})
	}
	k, err := s.current.get(ctx, topic)
	if err != nil {
		return nil, fault.Outage.Mark(keyError{fmt.Errorf("get the key that seals %s: %w", topic, err)})
	}
	return k, nil
}

func (s *Sealer) key(ctx context.Context, id string) (*key, error) {
	if s.keys == nil {
		return nil, keyError{fmt.Errorf("the data is sealed: get key %s: %w: %w", id, ErrUnknownKey, errNoKeys)}
	}
	switch k, err := s.byID.get(ctx, id); {
	case errors.Is(err, ErrUnknownKey):
		return nil, fault.Own.Mark(keyError{fmt.Errorf("get key %s: %w", id, err)})
	case err != nil:
		return nil, fault.Outage.Mark(keyError{fmt.Errorf("get key %s: %w", id, err)})
	default:
		return k, nil
	}
}
