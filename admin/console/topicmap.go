package console

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/millrace-go/millrace/admin"
)

// topicMap is the fleet's trouble, its services, and its topics with who publishes and who handles each.
type topicMap struct {
	Unchecked []admin.Unchecked
	Concerns  []serviceConcern
	Services  []serviceRow
	Flows     []flow
}

type serviceConcern struct {
	admin.Concern
	Service, Link string
}

type serviceRow struct {
	Name, Link, Tone, State string
	// Total is nil for a service that did not answer.
	Total *admin.Counts
}

type flow struct {
	Topic, Tone          string
	Publishers, Handlers []node
}

// node is a publisher or a handler.
type node struct {
	admin.FlowEnd
	Link, Tone string
	Trouble    []string
}

// Pace puts the rate in words.
func (n node) Pace() string {
	switch {
	case n.Rate == nil:
		return "rate not recorded"
	case *n.Rate == 0:
		return "idle"
	case *n.Rate < 1:
		return fmt.Sprintf("%.0f a minute", *n.Rate*60)
	}
	return humanize.Comma(int64(*n.Rate+0.5)) + " a second"
}

// worst returns the tone of the most serious concern, or "" if there is none.
func worst(concerns []admin.Concern) string {
	switch {
	case slices.ContainsFunc(concerns, func(c admin.Concern) bool { return c.Serious }):
		return "bad"
	case len(concerns) > 0:
		return "warn"
	}
	return ""
}

func (v *visit) topicMap() (page, error) {
	status := v.fleet.Status(v.ctx)
	m, concerns := topicMap{Unchecked: status.Unchecked}, map[string][]admin.Concern{}
	for _, name := range v.fleet.Services() {
		row := serviceRow{Name: name, Link: v.linkIn(name, ""), Tone: "bad", State: "no answer"}
		if i := slices.IndexFunc(status.Services, func(s admin.Status) bool { return s.Service == name }); i >= 0 {
			concerns[name], row.Total = status.Services[i].Concerns, new(total(status.Services[i]))
			if row.Tone, row.State = worst(concerns[name]), "needs attention"; row.Tone == "" {
				row.Tone, row.State = "good", "clear"
			}
		}
		for _, c := range concerns[name] {
			m.Concerns = append(m.Concerns, serviceConcern{c, name, v.linkIn(name, linkTo(c))})
		}
		m.Services = append(m.Services, row)
	}
	slices.SortStableFunc(m.Concerns, func(a, b serviceConcern) int {
		return cmp.Compare(worst([]admin.Concern{a.Concern}), worst([]admin.Concern{b.Concern})) // bad, then warn
	})
	for _, f := range status.Flows {
		drawn := flow{Topic: f.Topic}
		var all []admin.Concern
		for _, end := range slices.Concat(f.Publishers, f.Handlers) {
			own := slices.DeleteFunc(slices.Clone(concerns[end.Service]), func(c admin.Concern) bool { return !touches(c, f.Topic, end) })
			n := node{FlowEnd: end, Tone: worst(own)}
			for _, c := range own {
				n.Trouble = append(n.Trouble, c.Subject+" "+c.Text)
			}
			if all = append(all, own...); end.Handler == "" {
				n.Link = v.linkIn(end.Service, "#outbox")
				drawn.Publishers = append(drawn.Publishers, n)
			} else {
				n.Link = v.linkIn(end.Service, "#handler-"+end.Handler)
				drawn.Handlers = append(drawn.Handlers, n)
			}
		}
		drawn.Tone = worst(all)
		m.Flows = append(m.Flows, drawn)
	}
	title := "Map"
	if v.admin == nil {
		title = "All services"
	}
	return page{template: "map", Title: title, Data: m}, nil
}

// touches reports whether one of a service's concerns is about its end of a topic.
func touches(c admin.Concern, topic string, end admin.FlowEnd) bool {
	switch {
	case c.Subject == "Service "+end.Service:
		return true
	case c.Saga != "":
		return c.Saga == end.Handler
	case c.Handler != "" || end.Handler != "":
		return c.Handler == end.Handler
	case c.Topic != "":
		return c.Topic == topic
	case c.Kind == string(admin.AlertPoison):
		return end.Poison > 0
	}
	return c.Subject == "The outbox" && (c.Kind == "paused" || end.Waiting > 0)
}
