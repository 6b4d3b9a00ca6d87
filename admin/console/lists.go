package console

import (
	"cmp"
	"strings"

	"github.com/millrace-go/millrace/admin"
)

// search lists the messages that have an id or key, that a message caused, or that an action touched.
func (v *visit) search() (page, error) {
	var found admin.Page[admin.Summary]
	var err error
	switch after := v.get("after"); {
	case v.number.action != 0:
		found, err = v.admin.Touched(v.ctx, v.number.action, after, pageSize)
	case v.get("cause") != "":
		found, err = v.admin.Caused(v.ctx, v.get("cause"), after, pageSize)
	default:
		if found, err = v.admin.Search(v.ctx, v.get("q"), after, pageSize); len(found.Items) == 1 && after == "" && v.get("done") == "" {
			return page{redirect: link("message", nil, "id", found.Items[0].ID)}, err
		}
	}
	return page{template: "search", Title: "Search", Data: found}, err
}

// searchReach keeps a page quick when its filter matches little of a very long queue.
const searchReach = 200_000

// waiting lists the scheduled messages, the prepared ones, a handler's queue or the outbox.
func (v *visit) waiting() (page, error) {
	l := admin.WaitingFilter{Topic: v.get("topic"), ID: v.get("id"), After: v.get("after"), Limit: pageSize, Reach: searchReach}
	title := sections[v.name]
	if v.name == "waiting" {
		l.Handler, l.Troubled = v.get("handler"), v.get("troubled") != ""
		title = "Waiting for " + cmp.Or(visible(l.Handler), "the forwarder")
	} else {
		l.State = admin.State(v.name)
	}
	found, err := v.admin.Waiting(v.ctx, l)
	return page{template: v.name, Title: title, Data: found}, err
}

// filters are the parameters that narrow a list. On the page of a handler's queue, the handler is none.
var filters = []string{"words", "through", "error", "group", "unsent", "message", "topic", "id", "troubled", "after", "handler", "saga", "status", "idle"}

// Relink returns the page's own address, changed by pairs of name and value.
func (p page) Relink(pairs ...any) string {
	name, _, _ := strings.Cut(p.Here, "?")
	return link(name, p.Query, pairs...)
}

// Unfiltered returns the page's address without its filter, or nothing if it has none.
func (p page) Unfiltered() string {
	var cleared []any
	for _, filter := range filters {
		if p.Query.Has(filter) && (filter != "handler" || p.Section == "Poison") {
			cleared = append(cleared, filter, "")
		}
	}
	if len(cleared) == 0 {
		return ""
	}
	return p.Relink(cleared...)
}

// With returns the page with other data, for a template that needs both.
func (p page) With(data any) page {
	p.Data = data
	return p
}

// subjectOf returns the page of what an action changed, or nothing.
func subjectOf(a admin.Action) string {
	schedule, ofSchedule := strings.CutPrefix(a.Target, "schedule ")
	switch handler, ofHandler := strings.CutPrefix(a.Target, "handler "); {
	case instanceOf(a.Target) != "":
		return instanceOf(a.Target)
	case a.MessageID != "":
		return link("message", nil, "id", a.MessageID)
	case a.Messages > 0:
		return link("search", nil, "action", a.ID)
	case ofSchedule && a.Action != "remove":
		name, _, _ := strings.Cut(schedule, ",")
		return "schedules#schedule-" + name
	case ofHandler:
		return "./#handler-" + handler
	case a.Target == "forwarding":
		return "./#outbox"
	}
	return ""
}

func (v *visit) audit() (page, error) {
	done, err := v.admin.Audit(v.ctx, v.number.before, pageSize+1)
	return page{template: "audit", Title: "Audit log", Data: paged(done, func(a admin.Action) int64 { return a.ID })}, err
}
