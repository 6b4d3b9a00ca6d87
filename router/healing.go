package router

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/heal"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/timing"
)

// HealingConfig is about the messages that a transport loses or reorders. By default Millrace notices that, and heals it.
type HealingConfig struct {
	// Off stops the service from numbering what it sends, and from checking what it gets.
	Off bool `yaml:"off"`
}

// listenAfter keeps a process that runs only briefly from subscribing to the healing topic.
const listenAfter = 3 * time.Second

// steppedBackend is the test harness's. It takes the healer's steps itself, on its own clock.
type steppedBackend interface{ TakeHealer(*heal.Healer) }

// openHealer leaves the healer nil if there is no transport to distrust.
func (r *Router) openHealer(ctx context.Context) (err error) {
	if r.cfg.Healing.Off || r.transport == tables.TransportLocal {
		return nil
	}
	if r.numbers, err = heal.OpenLog(ctx, r.db().DB, r.cfg.Service, r.route); sqldb.IsRefusal(err) {
		r.numbers, r.cannotHeal = nil, err // a process that only publishes needs few rights, and Run refuses
		return nil
	} else if err != nil {
		return err
	}
	r.healer = heal.New(r.numbers, heal.Config{
		Topic: backends.HealingTopic, KeepHistory: r.cfg.Retention.History, KeepInbox: r.cfg.Retention.Inbox,
		Send: func(ctx context.Context, batch []heal.Outgoing) []error {
			outgoing := make([]backends.Outgoing, len(batch))
			for i, out := range batch {
				outgoing[i] = backends.Outgoing(out)
			}
			return r.backend.Send(ctx, outgoing)
		},
	})
	if stepped, ok := r.backend.(steppedBackend); ok {
		stepped.TakeHealer(r.healer)
	} else {
		r.loops = append(r.loops, r.healer.Run, r.listen)
	}
	return nil
}

// route says where a topic lies in the broker.
func (r *Router) route(name string) heal.Route {
	if r.transport == tables.TransportCustom {
		return heal.Route{Address: name}
	}
	t := r.cfg.Topics[name]
	return heal.Route{
		Address: cmp.Or(t.Exchange, t.Name, name), Key: t.RoutingKey, Exact: t.ExchangeType == "direct",
		Pattern: t.ExchangeType == "topic" || t.Existing && t.RoutingKey != "", // an existing exchange may be of any type
	}
}

// receiver returns what records a handler's arrivals, or nil. Nothing says which messages are bound to an existing queue, so that is not checked.
// Nor is a compacted topic: a message that was sent again would replace the newer one of its key.
func (r *Router) receiver(h *handler) *heal.Receiver {
	if r.healer == nil || r.transport == kindAMQP && h.cfg.Queue.Existing || r.cfg.Topics[h.topic].Compacted {
		return nil
	}
	sub := heal.Subscription{
		Subscription: tables.Subscription{Queue: tables.HandlerQueue(r.cfg.Service, h.name), Service: r.cfg.Service, Handler: h.name, Topic: h.topic, Ordered: h.ordered},
		Route:        r.route(h.topic), Stalled: func() bool { return h.engine.Stalled() },
	}
	healed := r.metrics.Handler(h.name, h.topic).Healed
	sub.Healed = func(n int) { healed.Add(float64(n)) }
	if manager, ok := r.backend.(backends.Manager); ok {
		sub.Backlog = func(ctx context.Context) (int64, error) { return manager.Backlog(ctx, r.subscription(h)) }
	}
	return r.healer.Receiver(sub)
}

// startHealing makes the handlers' ledgers before their subscriptions, so that even a first message that is lost is owed.
func (r *Router) startHealing(ctx context.Context) error {
	for _, h := range r.handlers {
		if h.receiver == nil {
			if err := heal.Stop(ctx, r.db().DB, tables.HandlerQueue(r.cfg.Service, h.name)); err != nil {
				return err
			}
		}
	}
	if r.healer == nil {
		return r.cannotHeal
	}
	return r.healer.Start(ctx)
}

// listen reads the healing topic. If the broker does not allow that, messages flow as before, and status says why they are not checked.
func (r *Router) listen(ctx context.Context) {
	sub := backends.Subscription{Service: r.cfg.Service, Handler: r.healer.Name(), Topic: backends.HealingTopic, Transient: true}
	var warn sync.Once
	report := func(err error) (denied bool) {
		denied = errors.Is(err, backends.ErrRefused) || errors.Is(err, backends.ErrDenied)
		if r.healer.Deaf(err, denied); denied {
			warn.Do(func() { r.log.Warn("cannot heal what the transport loses between services", "error", err) })
		}
		return denied
	}
	for pause := listenAfter; timing.Sleep(ctx, pause) == nil; {
		err := r.backend.Declare(ctx, sub)
		if err == nil {
			err = r.hear(ctx, sub, report)
		}
		if pause = listenAfter; ctx.Err() == nil && report(err) {
			pause = 30 * time.Second
		}
	}
}

func (r *Router) hear(ctx context.Context, sub backends.Subscription, report func(error) bool) error {
	letters, err := r.backend.Consume(ctx, sub)
	if err != nil {
		return err
	}
	checks := time.NewTicker(heal.Tick)
	defer checks.Stop()
	for {
		select {
		case letter, open := <-letters:
			if !open {
				return errors.New("the transport closed the subscription's channel")
			}
			letter.Ack() // a letter that is lost is written again
			began := time.Now()
			r.healer.Hear(ctx, letter.Payload)
			_ = timing.Sleep(ctx, time.Since(began)/2) // anyone on the broker can ask
		case <-checks.C:
			report(r.subscribeError(sub))
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
