package seal

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/millrace-go/millrace/internal/envelope"
)

// The modes of a topic, in the order in which a topic with traffic goes through them.
const (
	// ModeClear says that the topic is meant to be in plaintext.
	ModeClear = "clear"
	// ModeAccept still publishes plaintext, while the topic's services get the keys.
	ModeAccept = "accept"
	// ModeSeal publishes sealed payloads, and still accepts plaintext.
	ModeSeal = "seal"
	// ModeRequire also refuses plaintext.
	ModeRequire = "require"
)

func seals(mode string) bool { return mode == ModeSeal || mode == ModeRequire }

// A Record is the database's list of sealed topics. It reaches the publishers that lack the config, or the topic's declaration.
type Record interface {
	// Read returns, by topic, the services that seal it.
	Read(ctx context.Context) (map[string][]string, error)
	Write(ctx context.Context, service, topic string, sealed bool) error
}

// topics is what a sealer knows at one time. It is never changed, so messages read it without a lock.
type topics struct {
	// These are the three sources: the config, the code and the [Record].
	listed, declared map[string]string
	recorded         map[string][]string
}

func (t *topics) mode(topic string) string {
	listed, declared := t.listed[topic], t.declared[topic]
	switch {
	case declared != "" && listed == ModeAccept: // a config can let handlers take plaintext, but never let it be published
		return ModeSeal
	case declared != "" && !seals(listed):
		return declared
	case listed == "" && t.recorded[topic] != nil:
		return ModeSeal
	}
	return listed
}

// Mode returns "" for a topic that nothing says anything about.
func (s *Sealer) Mode(topic string) string { return s.topics.Load().mode(topic) }

// Seals reports whether the topic's payloads are sealed when they are published.
func (s *Sealer) Seals(topic string) bool { return seals(s.Mode(topic)) }

// Requires reports whether plaintext is refused on the topic.
func (s *Sealer) Requires(topic string) bool { return s.Mode(topic) == ModeRequire }

// Declare notes a topic that the code seals. Call it at start-up: from then on the topic requires sealed payloads.
func (s *Sealer) Declare(topic string) error {
	if err := envelope.CheckName("topic", topic); err != nil {
		return err
	}
	return s.declare(topic, ModeRequire)
}

func (s *Sealer) declare(topic, mode string) error {
	if s.keys == nil {
		return fmt.Errorf("topic %s is sealed in code, and %w", topic, errNoKeys)
	}
	if known := s.topics.Load().declared[topic]; known == mode || known == ModeRequire {
		return nil
	}
	s.change(func(t *topics) {
		declared := map[string]string{topic: mode}
		for name, known := range t.declared {
			if name != topic || known == ModeRequire {
				declared[name] = known
			}
		}
		t.declared, s.unwritten[topic] = declared, true
	})
	s.refreshAt.Store(0)
	return nil
}

func (s *Sealer) change(edit func(*topics)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := *s.topics.Load()
	edit(&next)
	s.topics.Store(&next)
}

// Refresh writes what the record lacks, and reads it. A write that fails is tried again by the next call.
func (s *Sealer) Refresh(ctx context.Context) error {
	s.refreshing.Lock()
	defer s.refreshing.Unlock()
	return s.refresh(ctx)
}

// refreshSoon does not wait, because a publisher may hold the only connection.
func (s *Sealer) refreshSoon() {
	if s.record == nil || time.Now().UnixNano() < s.refreshAt.Load() || !s.refreshing.TryLock() {
		return
	}
	go func() {
		defer s.refreshing.Unlock()
		if err := s.refresh(s.life); err != nil && s.life.Err() == nil {
			s.log.Warn("cannot refresh the list of sealed topics; the old list stays in use", "error", err)
		}
	}()
}

func (s *Sealer) refresh(ctx context.Context) error {
	if s.record == nil {
		return nil
	}
	s.refreshAt.Store(time.Now().Add(refreshAfter).UnixNano())
	if err := s.writeRecord(ctx); err != nil && !errors.Is(err, context.Canceled) {
		s.log.Warn("cannot record which topics are sealed; trying again later", "error", err)
	}
	recorded, err := s.record.Read(ctx)
	if err != nil {
		return fmt.Errorf("read which topics are sealed: %w", err)
	}
	s.change(func(t *topics) { t.recorded = recorded })
	return nil
}

func (s *Sealer) writeRecord(ctx context.Context) error {
	if s.service == "" {
		return nil
	}
	s.mu.Lock()
	unwritten := maps.Clone(s.unwritten)
	s.mu.Unlock()
	for _, topic := range slices.Sorted(maps.Keys(unwritten)) {
		if err := s.record.Write(ctx, s.service, topic, unwritten[topic]); err != nil {
			return err
		}
		s.mu.Lock()
		if s.unwritten[topic] == unwritten[topic] {
			delete(s.unwritten, topic)
		}
		s.mu.Unlock()
	}
	return nil
}
