package erase

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/admin/messages"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// eraseBatch bounds the messages, or rows, of one transaction.
const eraseBatch = 100

// A foundMessage is one that an erasure covers.
type foundMessage struct {
	// Sought has a key only if the message was found by it.
	tables.Sought
	// remains has an element for each place.
	remains []*tables.Remains
	// left says why the message is not erased, or is empty.
	left string
}

// add includes a message in the erasure, unless it is included already.
func (e *eraser) add(ref base.Touched, key string) *foundMessage {
	if e.messages[ref] == nil {
		e.messages[ref] = &foundMessage{Sought: tables.Sought{MessageRef: ref, Key: key}}
		e.order = append(e.order, e.messages[ref])
	}
	return e.messages[ref]
}

func (e *eraser) findMessages(ctx context.Context) (err error) {
	for _, p := range e.places {
		if p.subs, err = tables.Subscriptions.OfHandlers(ctx, p.DB.Pool(), "", ""); err != nil {
			return err
		}
		if e.Key != "" {
			if err := tables.Erasure.MessagesOf(ctx, p.DB.Pool(), e.Key, func(ref base.Touched) { e.add(ref, e.Key) }); err != nil {
				return err
			}
			continue
		}
		if err := e.addRecords(ctx, p, string(tables.FitID(e.MessageID))); err != nil {
			return err
		}
		topics, err := tables.Answers.TopicsOf(ctx, p.DB.Pool(), e.MessageID)
		if err != nil {
			return err
		}
		for _, topic := range topics {
			e.add(base.Touched{Topic: topic, ID: e.MessageID}, "")
		}
	}
	if e.Key != "" { // an answer has its request's key, so it has been found
		return nil
	} else if len(e.order) == 0 {
		return base.NotFound("no record of message %q: it was not committed, or has expired", envelope.Clip(e.MessageID, 300))
	}
	answers := base.Convert(e.order, func(m *foundMessage) string { return envelope.AnswerID(m.Topic, m.ID) })
	for i := 0; i < len(e.places) && err == nil; i++ {
		err = e.addRecords(ctx, e.places[i], answers...)
	}
	return err
}

func (e *eraser) addRecords(ctx context.Context, p *place, ids ...string) error {
	logs, err := messages.Records(ctx, p.Scope, ids...)
	for ref := range logs {
		e.add(ref, "")
	}
	return err
}

// survey reads what each place has of each message.
func (e *eraser) survey(ctx context.Context) error {
	for batch := range slices.Chunk(e.order, eraseBatch) {
		for _, p := range e.places {
			found, err := tables.Erasure.Survey(ctx, p.DB.Pool(), sought(batch))
			if err != nil {
				return err
			}
			for i, m := range batch {
				m.remains, m.left = append(m.remains, found[i]), cmp.Or(m.left, whyUnfinished(found[i]))
			}
		}
	}
	return nil
}

func sought(messages []*foundMessage) []tables.Sought {
	return base.Convert(messages, func(m *foundMessage) tables.Sought { return m.Sought })
}

// whyUnfinished returns "" for a message that waits nowhere in the database.
func whyUnfinished(r *tables.Remains) string {
	switch kind, service, handler := tables.SplitQueue(r.Queue); {
	case r.OpenEntry != 0:
		return fmt.Sprintf("it is open poison, in entry %d: replay or discard it", r.OpenEntry)
	case r.Queue == "":
		return ""
	case kind == tables.KindOutbox:
		return "it waits in the outbox of " + service
	case kind == tables.KindPrepared:
		return "it is prepared by " + service + ": commit it or roll it back"
	default:
		return "it waits for handler " + service + "/" + handler
	}
}

// needsErasing is false for a message that has expired, and for one that has left nothing new since it was erased.
func (m *foundMessage) needsErasing() bool {
	anywhere := func(is func(*tables.Remains) bool) bool { return slices.ContainsFunc(m.remains, is) }
	return anywhere((*tables.Remains).HasContent) ||
		anywhere(func(r *tables.Remains) bool { return len(r.DoneAt) > 0 }) && !anywhere(func(r *tables.Remains) bool { return r.Erased })
}

// undelivered warns of a handler that should get the message and has no record of it, or returns "".
func (e *eraser) undelivered(m *foundMessage) string {
	i := slices.IndexFunc(m.remains, func(r *tables.Remains) bool { return !r.SentAt.IsZero() })
	if i < 0 {
		return ""
	}
	sent := m.remains[i]
	for j, p := range e.places {
		for _, sub := range p.subs {
			takes := sub.Topic == m.Topic && !sub.Since.After(sent.SentAt) && (len(sub.Tags) == 0 || slices.Contains(sub.Tags, sent.Tag))
			reachable := i == j || sub.Transport != tables.TransportLocal
			if takes && reachable && sub.Recorded && !slices.Contains(m.remains[j].DoneAt, sub.Queue) {
				return fmt.Sprintf("handler %s/%s has not had it: the broker may still deliver it, but it cannot be resent", sub.Service, sub.Handler)
			}
		}
	}
	return ""
}

func (e *eraser) eraseMessages(ctx context.Context) error {
	// A saga's own messages were found last, through the others. So they go first.
	for _, batch := range slices.Backward(slices.Collect(slices.Chunk(e.order, eraseBatch))) {
		batch = slices.DeleteFunc(slices.Clone(batch), func(m *foundMessage) bool { return m.left == "" && !m.needsErasing() })
		if !e.DryRun {
			if err := e.eraseEverywhere(ctx, batch); err != nil {
				return err
			}
		}
		for _, m := range batch {
			if m.left != "" {
				e.Left = append(e.Left, ErasureItem{Topic: m.Topic, ID: m.ID, Note: m.left})
			} else {
				e.Erased = append(e.Erased, ErasureItem{Topic: m.Topic, ID: m.ID, Note: e.undelivered(m)})
			}
		}
	}
	return nil
}

// eraseEverywhere erases each message in its publisher's database last. Only that may know its key,
// and a subscriber's database must refuse a resend before the message counts as erased.
func (e *eraser) eraseEverywhere(ctx context.Context, batch []*foundMessage) error {
	for _, published := range []bool{false, true} {
		for i, p := range e.places {
			here := slices.DeleteFunc(slices.Clone(batch), func(m *foundMessage) bool {
				return m.left != "" || m.remains[i].SentAt.IsZero() == published
			})
			if err := p.eraseMessages(ctx, here); err != nil {
				return err
			}
		}
	}
	return nil
}

// eraseMessages is one transaction. It leaves a message that has been queued again since the plan, for example by a resend.
func (p *place) eraseMessages(ctx context.Context, batch []*foundMessage) error {
	if len(batch) == 0 {
		return nil
	}
	return p.Change(ctx, &p.record, func(ctx context.Context, tx *sqldb.Tx) ([]base.Touched, error) {
		if err := tables.Erasure.Lock(ctx, tx); err != nil {
			return nil, err
		}
		found, err := tables.Erasure.Survey(ctx, tx.Querier, sought(batch))
		if err != nil {
			return nil, err
		}
		var finished []*tables.Remains
		for i, r := range found {
			unmarked := !r.Erased && !r.Namesake && (len(r.DoneAt) > 0 || p.subscribes(r.Topic))
			if batch[i].left = whyUnfinished(r); batch[i].left == "" && (r.HasContent() || unmarked) {
				finished = append(finished, r)
			}
		}
		if len(finished) == 0 {
			return nil, base.ErrAlreadyDone
		}
		return base.Convert(finished, func(r *tables.Remains) base.Touched { return r.MessageRef }), tables.Erasure.Remove(ctx, tx, finished)
	})
}
