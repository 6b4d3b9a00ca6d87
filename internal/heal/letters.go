package heal

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// This file sends and takes the letters of the healing topic.

const (
	// letterTimeout is short, because a newer letter soon follows.
	letterTimeout = 5 * time.Second
	// maxLetter is the size above which a letter is split.
	maxLetter = 256 << 10
)

// ask answers the service's own questions in place, so a service that is its own publisher needs no healing topic.
func (h *Healer) ask(ctx context.Context, questions []question) {
	h.post(ctx, letter{Questions: questions})
	own := letter{From: h.log.id, Service: h.log.service, Questions: questions}
	own.Answers = h.answers(ctx, own)
	h.trouble(ctx, h.takeAnswers(ctx, own))
}

// post sends a letter, in several if it is large.
func (h *Healer) post(ctx context.Context, l letter) {
	l.From, l.Service = h.log.id, h.log.service
	payload, err := json.Marshal(l)
	if n := len(l.Questions) + len(l.Answers); len(payload) > maxLetter && n > 1 {
		q, a := len(l.Questions)/2, len(l.Answers)/2
		h.post(ctx, letter{To: l.To, Questions: l.Questions[:q], Answers: l.Answers[:a]})
		h.post(ctx, letter{To: l.To, Questions: l.Questions[q:], Answers: l.Answers[a:]})
		return
	}
	if err == nil {
		msg := message.NewMessage(envelope.NewID(), payload)
		msg.Metadata[envelope.Optional] = "1"
		if err = h.send(ctx, []Outgoing{{h.Topic, msg}}, letterTimeout)[0]; envelope.CountsAsSent(msg, err) {
			err = nil
		}
	}
	h.mute.Store(&err)
}

func (h *Healer) send(ctx context.Context, batch []Outgoing, timeout time.Duration) []error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return h.Send(ctx, batch)
}

// Deaf says why the service cannot subscribe to the healing topic, or with nil that it can. Denied says that this is no outage.
func (h *Healer) Deaf(cause error, denied bool) {
	h.deaf.Store(&cause)
	h.log.denied.Store(denied)
}

func (h *Healer) muteness() string {
	if h.hasTwin() {
		return errTwin.Error()
	}
	for _, cause := range []*error{h.deaf.Load(), h.mute.Load()} {
		if cause != nil && *cause != nil {
			return tables.ErrorText(h.db.Redact.Text((*cause).Error()))
		}
	}
	return ""
}

// Hear takes a message of the healing topic. It passes over whatever is not a letter for this service.
func (h *Healer) Hear(ctx context.Context, payload []byte) {
	var l letter
	if len(payload) > 8*maxLetter || json.Unmarshal(payload, &l) != nil || l.From == h.log.id || envelope.CheckName("service", l.Service) != nil {
		return
	}
	h.noticeTwin(l)
	if l.To == h.log.id {
		h.trouble(ctx, h.takeAnswers(ctx, l))
	}
	if answers := h.answers(ctx, l); len(answers) > 0 {
		h.post(ctx, letter{To: l.From, Answers: answers})
	}
}

var errTwin = errors.New("another database has a service and a handler of the same name, and takes a share of the messages: give each service its own name")

// noticeTwin stops healing while a handler shares its queue with another database. Each would take the other's share for lost.
func (h *Healer) noticeTwin(l letter) {
	if l.Service == h.log.service && slices.ContainsFunc(l.Questions, func(q question) bool {
		return slices.ContainsFunc(h.receivers, func(r *Receiver) bool { return r.Handler == q.Handler })
	}) {
		h.twinAt.Store(h.db.Local().UnixMicro())
	}
}

func (h *Healer) hasTwin() bool {
	return h.db.Local().Sub(time.UnixMicro(h.twinAt.Load())) < 3*askEvery
}

type lastSent struct {
	byAddress map[int64]int64
	read      time.Time
}

// lastSentTo returns when the service last sent to an address, or 0. That may be a few seconds old.
func (h *Healer) lastSentTo(ctx context.Context, address int64) (int64, error) {
	known := h.sends.Load()
	if now := h.db.Local(); known == nil || now.Sub(known.read) >= quiet {
		known = &lastSent{read: now}
		if err := h.db.ReadPrimary(ctx, func(ctx context.Context, s sqldb.Querier) (err error) {
			known.byAddress, err = tables.Receipts.LastSent(ctx, s, h.log.service)
			return err
		}); err != nil {
			return 0, err
		}
		h.sends.Store(known)
	}
	return known.byAddress[address], nil
}

func (h *Healer) answers(ctx context.Context, l letter) (answers []answer) {
	for _, q := range l.Questions {
		if len(q.Route.Key) > envelope.MaxID {
			continue
		}
		a, worthSaying, err := h.reply(ctx, l.Service, q)
		if h.trouble(ctx, err); err == nil && worthSaying {
			answers = append(answers, a)
		}
	}
	return answers
}

// takeAnswers works in any instance, also in one that does not run the handlers.
func (h *Healer) takeAnswers(ctx context.Context, l letter) error {
	var queues []string
	for _, a := range l.Answers {
		queues = append(queues, tables.HandlerQueue(h.log.service, a.Handler))
	}
	if len(queues) == 0 {
		return nil
	}
	var books map[string]*book
	err := h.db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) (err error) {
		if books, err = openBooks(ctx, tx, queues...); err == nil {
			err = takeNotes(ctx, tx, books)
		}
		var again []string
		for i, a := range l.Answers {
			if b := books[queues[i]]; b != nil && err == nil {
				if err = errors.Join(b.hear(ctx, tx, l, a), b.save(ctx, tx)); b.AskedAt == 0 {
					again = append(again, b.Queue)
				}
			}
		}
		return errors.Join(err, tables.Ledgers.SetAsked(ctx, tx, again, true))
	})
	for _, r := range h.receivers {
		if b := books[r.Queue]; err == nil && b != nil && (b.AskedAt == 0 || b.isBusy() || len(b.Early) > 0) {
			r.lookAgain()
		}
	}
	return err
}
