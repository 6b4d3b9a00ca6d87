package outbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/queue"
)

// The pause between two probes of a full topic doubles from the first value to the second.
const (
	firstProbePause = 250 * time.Millisecond
	maxProbePause   = 5 * time.Second
)

// fullTopics holds the topics for which the transport has answered ErrFull. When one subscriber's
// queue is full, the others still take the message, so every send that fails gives them a duplicate.
// Such a topic therefore sends one message as a probe, and then twice as many after each success.
type fullTopics struct {
	mu     sync.Mutex
	topics map[string]*fullTopic
}

type fullTopic struct {
	turn     chan struct{} // held during a send, so that the senders do not probe together
	allowed  int           // how many messages the next send may have
	failures int           // probes in a row that found the topic full
	probeAt  time.Time     // on the database's clock
	answer   error         // the last ErrFull
}

func (f *fullTopics) get(topic string) *fullTopic {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.topics[topic]
}

// add starts to hold back the topic of a message that was answered with ErrFull.
func (f *fullTopics) add(d *queue.Delivery, answer error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.topics[d.Topic] == nil {
		f.topics[d.Topic] = &fullTopic{turn: make(chan struct{}, 1), allowed: 1, probeAt: d.Now.Add(firstProbePause), answer: answer}
	}
}

func (f *fullTopics) remove(topic string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.topics, topic)
}

// sendToFull sends as many of one topic's messages as the topic allows, and returns an answer for each.
// It may reorder batch, which never has two messages of one key.
func (f *forwarder) sendToFull(ctx context.Context, t *fullTopic, batch []*queue.Delivery) (answers []error) {
	select {
	case t.turn <- struct{}{}:
		defer func() { <-t.turn }()
	case <-time.After(longPatience): // waiting rows would take the room of other topics
		return slices.Repeat([]error{fmt.Errorf("held back while a probe has no answer: %w", backends.ErrFull)}, len(batch))
	}
	now := batch[0].Now
	// Each probe takes another message, in case the transport has no room for just that one.
	probe := t.failures % len(batch)
	batch[0], batch[probe] = batch[probe], batch[0]

	// A time further ahead than any pause means that the database's clock was set back.
	for len(answers) < len(batch) && (!now.Before(t.probeAt) || t.probeAt.Sub(now) > 2*maxProbePause) {
		rest := batch[len(answers):]
		got := make([]error, min(len(rest), t.allowed))
		f.send(ctx, rest[:len(got)], func(i int, err error) { got[i] = err })
		answers = append(answers, got...)
		if i := slices.IndexFunc(got, isFull); i >= 0 {
			t.failures++
			t.allowed, t.answer = 1, got[i]
			t.probeAt = now.Add(min(firstProbePause<<min(t.failures, 10), maxProbePause))
			break
		}
		if i := slices.IndexFunc(got, isOutage); i >= 0 {
			return append(answers, slices.Repeat(got[i:i+1], len(batch)-len(answers))...)
		}
		t.allowed, t.failures = t.allowed+len(got), 0
	}
	if t.allowed > f.Batch {
		f.full.remove(batch[0].Topic)
	}
	heldBack := fmt.Errorf("held back until a probe succeeds: %w", t.answer)
	return append(answers, slices.Repeat([]error{heldBack}, len(batch)-len(answers))...)
}

func isFull(answer error) bool { return errors.Is(answer, backends.ErrFull) }

func isOutage(answer error) bool {
	return answer != nil && !isFull(answer) && !errors.Is(answer, backends.ErrRefused) && !errors.Is(answer, backends.ErrUnroutable)
}
