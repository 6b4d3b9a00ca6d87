package status

import (
	"cmp"
	"context"
	"time"

	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/admin/fleet"
	"github.com/millrace-go/millrace/internal/tables"
)

// FleetStatus is the status of each service of a [Fleet], and the map of the topics between them.
type FleetStatus struct {
	// Services are those that answered, and Unchecked names the others.
	Services  []Status          `json:"services"`
	Unchecked []fleet.Unchecked `json:"unchecked"`
	// Flows are sorted by topic.
	Flows []Flow `json:"flows"`
}

// Flow is a topic, with the services that publish it and the handlers that take it.
type Flow struct {
	Topic string `json:"topic"`
	// Publishers have the topic in their outbox, or among the last 10,000 messages that they sent.
	Publishers []FlowEnd `json:"publishers"`
	Handlers   []FlowEnd `json:"handlers"`
}

// FlowEnd is a publisher or a handler of a [Flow].
type FlowEnd struct {
	Service string `json:"service"`
	// Handler is empty for a publisher.
	Handler string `json:"handler,omitempty"`
	// Rate is the messages a second that it has sent or handled in the last minute. It is nil for a handler that keeps no inbox.
	Rate *float64 `json:"rate"`
	// Waiting counts the messages that are due or will be tried again, those in the broker too.
	Waiting int64 `json:"waiting"`
	Poison  int64 `json:"poison"`
}

// rateSpan is the time over which a rate is measured.
const rateSpan = time.Minute

// traffic is a service's part of a [FleetStatus].
type traffic struct {
	Status
	sent, handled map[string]float64 // by topic, and by handler
}

// Status reports on every service that answers within five seconds.
func (f Fleet) Status(ctx context.Context) FleetStatus {
	answers, unchecked := fleet.Ask(ctx, f.Fleet, f.Members, readTraffic)
	flows := map[string]*Flow{}
	flow := func(topic string) *Flow {
		flows[topic] = cmp.Or(flows[topic], &Flow{Topic: topic, Publishers: []FlowEnd{}, Handlers: []FlowEnd{}})
		return flows[topic]
	}
	for _, answer := range answers {
		t, unsent := answer.Value, map[string]Counts{}
		for _, topic := range t.Topics {
			unsent[topic.Topic] = topic.Counts
			t.sent[topic.Topic] += 0 // the service publishes it, even if nothing has been sent yet
		}
		for topic, rate := range t.sent {
			n := unsent[topic]
			flow(topic).Publishers = append(flow(topic).Publishers, FlowEnd{Service: t.Service, Rate: &rate, Waiting: n.Backlog + n.Retries + n.Unroutable, Poison: n.Poison})
		}
		for _, h := range t.Handlers {
			end := FlowEnd{Service: t.Service, Handler: h.Handler, Waiting: h.Backlog + h.Retries + *cmp.Or(h.Broker, new(int64)), Poison: h.Poison}
			if h.recorded {
				end.Rate = new(t.handled[h.Handler])
			}
			flow(h.Topic).Handlers = append(flow(h.Topic).Handlers, end)
		}
	}
	return FleetStatus{Services: base.Convert(answers, func(a fleet.Answer[traffic]) Status { return a.Value.Status }), Unchecked: unchecked, Flows: base.ByName(flows)}
}

func readTraffic(ctx context.Context, a *base.Scope) (t traffic, err error) {
	if t.Status, err = (Admin{a}).Status(ctx); err != nil {
		return t, err
	}
	if t.sent, err = tables.History.Rates(ctx, a.DB.Pool(), t.Service, t.At.Add(-rateSpan), t.At); err != nil {
		return t, err
	}
	t.handled, err = tables.Inbox.Rates(ctx, a.DB.Pool(), t.Service, t.At.Add(-rateSpan), t.At)
	return t, err
}
