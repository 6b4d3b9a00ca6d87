package console

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/poison"
)

// pageSize bounds each list.
const pageSize = 50

// selection reads the parameters that every poison page and action shares.
func (v *visit) selection() (s admin.Selection, err error) {
	s = admin.Selection{Group: v.get("group"), Words: v.get("words"), All: v.get("all") != "", Through: v.number.through, Filter: poison.Filter{
		Handler: strings.TrimSpace(v.get("handler")), Error: strings.TrimSpace(v.get("error")), Topic: v.get("topic"), MessageID: v.get("message"),
		Unsent: v.get("unsent") != "", State: poison.State(v.get("state")),
	}}
	for _, text := range v.r.Form["entry"] {
		id, err := parseNumber("entry", text)
		if err != nil {
			return s, err
		}
		s.IDs = append(s.IDs, id)
	}
	return s, nil
}

type groups struct {
	Groups      []admin.Group
	Total, More int
}

func (v *visit) readGroups(s admin.Selection, limit int) (groups, error) {
	all, err := v.admin.Groups(v.ctx, s)
	g := groups{Groups: all[:min(len(all), limit)], More: max(0, len(all)-limit)}
	for _, group := range all {
		g.Total += group.Count
	}
	return g, err
}

func (v *visit) groups() (page, error) {
	s, err := v.selection()
	if err != nil {
		return page{}, err
	}
	s.State = poison.Open
	g, err := v.readGroups(s, pageSize)
	return page{template: "groups", Title: "Poison", Data: g}, err
}

// listing is one page of a list. Next is the id to go on from, or 0.
type listing[T any] struct {
	Items []T
	Next  int64
}

// paged takes a list that was asked for one item more than a page.
func paged[T any](items []T, id func(T) int64) listing[T] {
	if len(items) <= pageSize {
		return listing[T]{Items: items}
	}
	return listing[T]{items[:pageSize], id(items[pageSize-1])}
}

func (v *visit) entries() (page, error) {
	s, err := v.selection()
	after, afterErr := parseNumber("after", cmp.Or(v.get("after"), "0"))
	if err := cmp.Or(err, afterErr); err != nil {
		return page{}, err
	}
	s.After, s.Limit = after, pageSize+1
	found, err := v.admin.Poison(v.ctx, s)
	list := entryList{listing: paged(found, func(e poison.Entry) int64 { return e.ID })}
	if s.Limit = 1; err == nil && s.Group != "" {
		list.groups, err = v.readGroups(s, 1)
	}
	return page{template: "entries", Title: "Poison entries", Data: list}, err
}

// entryList has a group only if it lists one, so that the page can name it.
type entryList struct {
	listing[poison.Entry]
	groups
}

// Ticked reports whether the entry was selected before a confirmation that the operator has left.
func (p page) Ticked(id int64) bool {
	return slices.Contains(strings.Fields(p.Query.Get("ticked")), fmt.Sprint(id))
}

// Narrowed lists the filters that only a link can set. The page shows them beside its form.
func (p page) Narrowed() []string {
	return slices.DeleteFunc([]string{"handler", "topic", "message", "error", "group", "unsent"}, func(name string) bool { return !p.Query.Has(name) })
}
