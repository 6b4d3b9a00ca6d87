package console

import (
	"context"
	"strings"

	"github.com/millrace-go/millrace/admin"
)

func (v *visit) search() error {
	text := v.get("q")
	found, err := v.admin.Search(v.r.Context(), text)
	// What is pasted from a log often brings spaces or quotes along.
	if bare := strings.Trim(text, " \t\"'"); err == nil && len(found) == 0 && bare != text {
		found, err = v.admin.Search(v.r.Context(), bare)
	}
	if err != nil {
		return err
	}
	if len(found) == 1 {
		return v.redirect(link("message", nil, "id", found[0].ID))
	}
	return v.show("search", page{Title: "Search", Data: found})
}

func (v *visit) scheduled() error { return v.waiting("Scheduled", v.admin.Scheduled) }

func (v *visit) prepared() error { return v.waiting("Prepared", v.admin.Prepared) }

func (v *visit) waiting(title string, list func(context.Context, string, int) ([]admin.Waiting, error)) error {
	const shown = 4 * pageSize // there is no second page
	found, err := list(v.r.Context(), v.get("topic"), shown+1)
	if err != nil {
		return err
	}
	return v.show(v.name, page{Title: title, Data: struct {
		Items []admin.Waiting
		More  bool
	}{found[:min(len(found), shown)], len(found) > shown}})
}

func (v *visit) audit() error {
	before, err := v.number("before")
	if err != nil {
		return err
	}
	done, err := v.admin.Audit(v.r.Context(), before, pageSize+1)
	if err != nil {
		return err
	}
	return v.show("audit", page{Title: "Audit log", Data: paged(done, func(a admin.Action) int64 { return a.ID })})
}
