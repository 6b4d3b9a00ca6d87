package router

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/heal"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/poison"
)

// A change of binding is refused, because it cannot be made safely during a deploy: the old instances bind
// their key again every few seconds, and old and new instances take messages from the same queue.

func (r *Router) binding(h *handler) string {
	if r.transport == tables.TransportCustom {
		return ""
	}
	return r.cfg.binding(h.name, h.topic)
}

// binding describes a handler's queue in the broker and what it is bound to, or returns "" if Millrace binds nothing.
// The text is stored and compared, so it must stay the same in every release.
func (c Config) binding(handler, topicName string) string {
	topic, kind, cfg := c.Topics[topicName], c.Transport.Kind, c.Handlers[handler]
	switch {
	case kind == kindSQL || cfg.Queue.Existing:
		return ""
	case isLinked(kind): // under another name, the handler would never get what waits for it under this one
		return fmt.Sprintf("%s topic %s through group %s", kind, quotedOrDefault(topic.Name), quotedOrDefault(cfg.Group.Name))
	}
	text := fmt.Sprintf("exchange %+q", cmp.Or(topic.Exchange, topicName))
	// A fanout exchange ignores the key, but an existing exchange may be of any type.
	if topic.RoutingKey != "" && (topic.Existing || topic.ExchangeType != "fanout") {
		text += fmt.Sprintf(" with routing key %+q", topic.RoutingKey)
	}
	usual := c.Service + "/" + handler
	if name := cfg.Queue.Name; name != "" && name != usual && name != usual+"/ordered" {
		text += fmt.Sprintf(" through queue %+q", name)
	}
	return text
}

func quotedOrDefault(name string) string {
	if name == "" {
		return "(default name)"
	}
	return strconv.QuoteToASCII(name)
}

// onSameBroker reports whether two bindings are for one kind of broker, which their first word shows.
func onSameBroker(a, b string) bool {
	first, _, _ := strings.Cut(a, " ")
	return strings.HasPrefix(b, first+" ")
}

func (r *Router) checkBinding(h *handler, was tables.Subscription) error {
	if now := r.binding(h); onSameBroker(now, was.Binding) && now != was.Binding {
		return fmt.Errorf("handler %q is bound to %s, and the config asks for %s: the old binding would stay, so give the handler a new name, "+
			"or stop it everywhere and run `millrace subscription remove %s` with the old config", h.name, was.Binding, now, h.name)
	}
	return nil
}

// recordBinding checks again, because an instance with another config may have started at the same time.
func (r *Router) recordBinding(ctx context.Context, h *handler) error {
	binding, name := r.binding(h), tables.HandlerQueue(r.cfg.Service, h.name)
	if binding == "" {
		return nil
	}
	return r.db().Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error {
		sub, _, err := tables.Subscriptions.Get(ctx, tx.Querier, name)
		if err == nil && !onSameBroker(binding, sub.Binding) {
			if err = tables.Subscriptions.SetBinding(ctx, tx.Querier, name, sub.Binding, binding); err == nil {
				sub, _, err = tables.Subscriptions.Get(ctx, tx.Querier, name)
			}
		}
		if err != nil {
			return err
		}
		return r.checkBinding(h, sub)
	})
}

// withoutStrays puts in the poison store the messages that came along a binding which the config does not have.
// A client cannot list bindings, so this is the only sign of one that was made before bindings were recorded.
// The check is made on arrival, so a replay passes it. The handler has not failed, so nothing is compensated.
func (r *Router) withoutStrays(ctx context.Context, h *handler, messages <-chan *message.Message) <-chan *message.Message {
	topic := r.cfg.Topics[h.topic]
	if r.binding(h) == "" || topic.ExchangeType != "direct" && topic.ExchangeType != "topic" {
		return messages
	}
	wanted := make(chan *message.Message, cap(messages))
	go func() {
		defer close(wanted)
		for msg := range messages {
			if !isStray(topic, msg) {
				select {
				case wanted <- msg:
				case <-ctx.Done():
					return
				}
				continue
			}
			heal.Peel(msg)
			// This waits out an outage. After any other error the message comes again.
			if r.addPoisonTo(ctx, r.poison, poison.Failure{
				Handler: h.name, Topic: h.topic, Message: msg, Reason: poison.Invalid,
				Error: fmt.Sprintf("the routing key %q does not match the topic's %q, so the queue has or had another binding: "+
					"remove that binding, or mark the queue as existing to keep it", msg.Metadata[envelope.AMQPRoutingKey], topic.RoutingKey),
			}) == nil {
				msg.Ack()
			} else {
				msg.Nack()
			}
		}
	}()
	return wanted
}

// isStray judges only what was published to the topic's own exchange. Another exchange may be bound to that one.
func isStray(topic TopicConfig, msg *message.Message) bool {
	if msg.Metadata[envelope.AMQPExchange] != topic.Exchange {
		return false
	}
	var keys []string
	if cc := msg.Metadata["CC"]; cc != "" { // the broker routes by these keys too
		_ = json.Unmarshal([]byte(cc), &keys) // if it is not a list, it routed nothing
	}
	return !slices.ContainsFunc(append(keys, msg.Metadata[envelope.AMQPRoutingKey]), topic.matches)
}
