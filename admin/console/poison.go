package console

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/poison"
)

// pageSize bounds each list.
const pageSize = 50

// selection reads the parameters that every poison page and action shares.
func (v *visit) selection() (s admin.Selection, err error) {
	s = admin.Selection{Group: v.get("group"), All: v.get("all") != "", Filter: poison.Filter{
		Handler: v.get("handler"), Unsent: v.get("unsent") != "", Error: v.get("error"), State: poison.State(v.get("state")),
	}}
	for _, text := range v.r.Form["entry"] {
		id, err := parseNumber("entry", text)
		if err != nil {
			return s, err
		}
		s.IDs = append(s.IDs, id)
	}
	s.Through, err = v.number("through")
	return s, err
}

type groups struct {
	Groups      []admin.Group
	Total, More int
}

func (v *visit) readGroups(s admin.Selection, limit int) (groups, error) {
	all, err := v.admin.Groups(v.r.Context(), s)
	g := groups{Groups: all[:min(len(all), limit)], More: max(0, len(all)-limit)}
	for _, group := range all {
		g.Total += group.Count
	}
	return g, err
}

func (v *visit) groups() error {
	s, err := v.selection()
	if err != nil {
		return err
	}
	g, err := v.readGroups(s, pageSize)
	if err != nil {
		return err
	}
	return v.show("groups", page{Title: "Poison", Data: g})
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

func (v *visit) entries() error {
	s, err := v.selection()
	after, afterErr := v.number("after")
	if err := cmp.Or(err, afterErr); err != nil {
		return err
	}
	s.After, s.Limit = after, pageSize+1
	entries, err := v.admin.Poison(v.r.Context(), s)
	if err != nil {
		return err
	}
	return v.show("entries", page{Title: "Poison entries", Data: paged(entries, func(e poison.Entry) int64 { return e.ID })})
}

type entry struct {
	admin.Detail
	// Draft is a correction that was refused, and Problem the reason.
	Draft, Problem string
}

func (v *visit) readEntry() (admin.Detail, error) {
	id, err := v.number("entry")
	if err != nil {
		return admin.Detail{}, err
	}
	return v.admin.Detail(v.r.Context(), id)
}

func (v *visit) showEntry(e entry, status int) error {
	return v.show("entry", page{Title: fmt.Sprint("Poison entry ", e.ID), Data: e, status: status})
}

func (v *visit) entry() error {
	e, err := v.readEntry()
	if err != nil {
		return err
	}
	return v.showEntry(entry{Detail: e}, http.StatusOK)
}

func (v *visit) correct() error {
	e, err := v.readEntry()
	if err != nil {
		return err
	}
	if !v.r.PostForm.Has("payload") {
		return problem{http.StatusBadRequest, "the form has no payload"}
	}
	// A browser sends every line break as CRLF.
	draft := strings.ReplaceAll(v.r.PostForm.Get("payload"), "\r\n", "\n")
	if json.Valid([]byte(e.Message.Payload)) {
		if err := json.Unmarshal([]byte(draft), new(json.RawMessage)); err != nil {
			return v.showEntry(entry{e, draft, "The original is JSON and this is not: " + err.Error()}, http.StatusBadRequest)
		}
	}
	if err := v.admin.As(v.operator).ReplayCorrected(v.r.Context(), e.ID, []byte(draft)); err != nil {
		return v.showEntry(entry{e, draft, err.Error()}, statusOf(err))
	}
	return v.announce(link("entry", nil, "entry", e.ID), notice{Tone: "good", Text: "Replayed message " + e.MessageID + " with the corrected payload."})
}

// download gives the exact bytes of an entry's payload, or of a message's.
func (v *visit) download() error {
	var msg *admin.Message
	if v.r.Form.Has("entry") {
		e, err := v.readEntry()
		if err != nil {
			return err
		}
		if msg = e.Message; e.Corrected != nil && v.get("corrected") != "" {
			msg.Payload = *e.Corrected
		}
	} else {
		logs, err := v.admin.Trace(v.r.Context(), v.get("id"))
		if err != nil {
			return err
		}
		for _, log := range logs {
			if log.Topic == v.get("topic") {
				msg = log.Message
			}
		}
	}
	if msg == nil {
		return problem{http.StatusNotFound, "no copy of that message is left"}
	}
	v.w.Header().Set("Content-Type", "application/octet-stream")
	v.w.Header().Set("Content-Disposition", "attachment; filename=payload")
	_, _ = v.w.Write([]byte(msg.Payload)) // the browser has left
	return nil
}
