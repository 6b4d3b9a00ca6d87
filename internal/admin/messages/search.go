package messages

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/poison"
)

// recentRows is how many of the newest waiting messages are searched by key or cause.
const recentRows = 50_000

// Search returns the messages whose id or key is text: those with the id, and then up to limit (default 100) with
// the key. Of those, the dead ones come first, and then the newest. By key it looks in the history, the open poison and
// the newest 50,000 waiting messages. If nothing matches, it tries again without spaces and quotes around the text.
func (a Admin) Search(ctx context.Context, text, after string, limit int) (page base.Page[Summary], err error) {
	page.Items = []Summary{}
	for _, spelling := range spellings(text) {
		page, err = a.linked(ctx, tables.ByKey, spelling, after, limit)
		page.Items = slices.DeleteFunc(page.Items, func(s Summary) bool { return s.ID == spelling })
		if err == nil && after == "" {
			var logs map[base.Touched]Log
			logs, err = a.trace(ctx, spelling)
			page.Items = append(base.Convert(byTopic(logs), Log.summary), page.Items...)
		}
		if err != nil {
			return page, fmt.Errorf("search: %w", err)
		}
		if len(page.Items) > 0 {
			break
		}
	}
	return page, nil
}

// spellings returns text, and also text without the spaces and quotes that often come along when it is pasted from a log.
func spellings(text string) []string {
	return slices.DeleteFunc(slices.Compact([]string{text, strings.Trim(text, " \t\"'")}), func(s string) bool { return s == "" })
}

// Caused returns up to limit (default 100) of the messages that the handlers of a message have published, newest first.
func (a Admin) Caused(ctx context.Context, id, after string, limit int) (base.Page[Summary], error) {
	return a.linked(ctx, tables.ByCause, id, after, limit)
}

func (a Admin) linked(ctx context.Context, link tables.Link, value, after string, limit int) (page base.Page[Summary], err error) {
	last, err := base.PlaceAfter[tables.Hit](after)
	if err != nil {
		return page, err
	}
	hits, err := tables.Linked(ctx, a.DB.Pool(), link, value, last, recentRows, base.PageSize(limit)+1)
	if err != nil {
		return page, err
	}
	hits, next := base.Cut(hits, base.PageSize(limit), func(h tables.Hit) tables.Hit { return h })
	return a.summarize(ctx, next, base.Convert(hits, func(h tables.Hit) Summary {
		return Summary{ID: string(h.ID), Topic: h.Topic, CommittedAt: time.UnixMicro(h.At)}
	}))
}

// Touched returns up to limit (default 100) of the messages that an action in the audit log has changed, as they are now.
func (a Admin) Touched(ctx context.Context, action int64, after string, limit int) (page base.Page[Summary], err error) {
	last, err := base.PlaceAfter[int64](after)
	if err != nil {
		return page, err
	}
	rows, err := tables.Audit.Messages(ctx, a.DB.Pool(), a.Config.Service, action, last, base.PageSize(limit)+1)
	if err != nil {
		return page, err
	}
	rows, next := base.Cut(rows, base.PageSize(limit), func(row tables.Action) int64 { return row.Row })
	return a.summarize(ctx, next, base.Convert(rows, func(row tables.Action) Summary { return Summary{ID: row.MessageID, Topic: row.Topic} }))
}

// summarize takes a page from the messages' logs, so that a list and a message's own page cannot disagree. It drops a message that has just expired.
func (a Admin) summarize(ctx context.Context, next string, found []Summary) (base.Page[Summary], error) {
	logs, err := a.trace(ctx, base.Convert(found, func(s Summary) string { return s.ID })...)
	page := base.Page[Summary]{Items: []Summary{}, Next: next}
	for _, s := range found {
		if l, kept := logs[base.Touched{Topic: s.Topic, ID: s.ID}]; kept {
			whole := l.summary()
			whole.CommittedAt = cmp.Or(whole.CommittedAt, s.CommittedAt)
			page.Items = append(page.Items, whole)
		}
	}
	return page, err
}

func (l Log) summary() Summary {
	s := Summary{ID: l.ID, Topic: l.Topic, Key: l.Key, State: l.State, CommittedAt: cmp.Or(l.CommittedAt, l.PreparedAt), BlockedBy: l.BlockedBy, Paused: l.Paused, Can: l.Can}
	for _, o := range l.Handlers {
		if o.Failures = (Failures{}); o.State == l.State {
			s.BlockedBy = cmp.Or(s.BlockedBy, o.BlockedBy)
		}
		s.Handlers = append(s.Handlers, o)
	}
	return s
}

// AtOtherHandlers says what the handlers that are left do with the messages of some entries. Handlers that have given a message up are left out.
func AtOtherHandlers(ctx context.Context, scope *base.Scope, entries []poison.Entry, chosen func(poison.Entry) bool) ([]string, error) {
	logs, err := Admin{scope}.trace(ctx, base.Convert(entries, func(e poison.Entry) string { return e.MessageID })...)
	does := map[State]string{Sent: "still gets %s", ConsumeFailed: "still gets %s", Postponed: "still gets %s", Running: "is running %s now", Consumed: "has handled %s already", Dead: "keeps %s as poison"}
	counts := map[[2]string]int64{}
	for _, l := range logs {
		if !slices.ContainsFunc(entries, func(e poison.Entry) bool { return e.MessageID == l.ID && e.Topic == l.Topic && e.Handler != "" }) {
			continue
		}
		for _, o := range l.Handlers {
			if o.Note == keepsNoRecord {
				counts[[2]string{o.Name(scope.Config.Service), "still gets, or has had, %s"}]++
			} else if does[o.State] != "" && !slices.ContainsFunc(o.Poison, chosen) {
				counts[[2]string{o.Name(scope.Config.Service), does[o.State]}]++
			}
		}
	}
	var sentences []string
	for key, n := range counts {
		sentences = append(sentences, "Handler "+key[0]+" "+fmt.Sprintf(key[1], base.Counted(n, "message"))+".")
	}
	slices.Sort(sentences)
	return sentences, err
}

// Name is the handler's, with its service unless that is the reader's own.
func (o Outcome) Name(own string) string { return strings.TrimPrefix(o.Service+"/"+o.Handler, own+"/") }
