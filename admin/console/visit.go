package console

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"html/template"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/mask"
)

// visit is one request, and its answer.
type visit struct {
	*Console
	ctx      context.Context
	w        http.ResponseWriter
	r        *http.Request
	name     string // of the page
	operator string
	// root is the way from the page up to the pages of its fleet: "../", or empty.
	root string
	// number has the parameters that are numbers on every page. One that is absent is 0.
	number struct{ entry, job, action, before, through, rate int64 }
}

// A handler returns the page to answer with. That is the zero page if it has written the answer itself.
type handler func(*visit) (page, error)

// page is what a template gets.
type page struct {
	Title string
	Data  any

	Service, Section string
	Notice           notice
	// Refusal says why the form on the page was not taken.
	Refusal string
	// Here is the page's own address. Pass it to an action as "back".
	Here     string
	ReadOnly bool
	Query    url.Values
	// Top says that the page belongs to a fleet, and not to one service. Root is as in a visit.
	Top  bool
	Root string

	// A page has either a template or the address of a redirect.
	template, redirect string
	status             int
}

// sections says which tab each page lies under.
var sections = map[string]string{
	"overview": "Overview", "waiting": "Overview", "groups": "Poison", "entries": "Poison", "entry": "Poison",
	"scheduled": "Scheduled", "prepared": "Prepared", "audit": "Audit",
	"jobs": "Jobs", "job": "Jobs", "map": "Map",
	"sagas": "Sagas", "saga": "Sagas", "schedules": "Cron",
}

func (c *Console) parseTemplates() *template.Template {
	own := template.FuncMap{"ago": c.ago, "showsPayloads": func() bool { return !c.cfg.HidePayloads }}
	return template.Must(template.New("").Funcs(formats).Funcs(own).ParseFS(files, "templates/*.html"))
}

// answer takes what a handler has returned.
func (v *visit) answer(p page, err error) error {
	switch {
	case err != nil:
		return err
	case p.redirect != "":
		v.redirect(p.redirect)
		return nil
	case p.template == "":
		return nil
	case p.template != "map" && p.template != "follow": // these two are a fleet's, and outlast any one database
		now, err := v.admin.Now(v.ctx)
		if err != nil {
			return err
		}
		v.clockOffset.Store(int64(time.Until(now))) // a page's times count from the database's clock
	}
	return v.render(p)
}

// redirect keeps the address relative, which [http.Redirect] would not.
func (v *visit) redirect(to string) {
	v.w.Header().Set("Location", to)
	v.w.WriteHeader(http.StatusSeeOther)
}

// render needs no database.
func (v *visit) render(p page) error {
	if p.Top, p.Root, p.Service = v.admin == nil, v.root, plural(len(v.fleet.Services()), "service"); !p.Top {
		p.Service = v.admin.Service()
	}
	p.Section, p.Notice = sections[p.template], v.notices.take(v.get("done"))
	if p.ReadOnly = v.cfg.ReadOnly; p.Query == nil {
		p.Query = v.r.URL.Query()
	}
	v.dropBlanks(p.Query)
	p.Here = cmp.Or(p.Here, link(cmp.Or(v.name, "./"), p.Query))
	var html bytes.Buffer
	if err := v.templates().ExecuteTemplate(&html, p.template+".html", p); err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(max(p.status, http.StatusOK))
	_, _ = html.WriteTo(v.w) // the browser has left
	return nil
}

func (v *visit) asset() (page, error) {
	http.ServeFileFS(v.w, v.r, files, "assets/"+v.name)
	return page{}, nil
}

// problem is an error of the request's own making.
type problem struct {
	status int
	text   string
}

func (p problem) Error() string { return p.text }

func statusOf(err error) int {
	if p, ok := errors.AsType[problem](err); ok {
		return p.status
	}
	switch {
	case errors.Is(err, admin.ErrNotFound):
		return http.StatusNotFound
	case errors.Is(err, admin.ErrRefused):
		return http.StatusConflict
	}
	return http.StatusInternalServerError
}

// lists are the pages that have a filter.
var lists = []string{"poison", "entries", "scheduled", "prepared", "waiting", "sagas"}

// dropBlanks removes the blank fields of a filter. Elsewhere a blank can be a message's id.
func (v *visit) dropBlanks(form url.Values) {
	maps.DeleteFunc(form, func(_ string, values []string) bool {
		return slices.Contains(lists, v.name) && strings.TrimSpace(values[0]) == ""
	})
}

// askAgain answers a refused confirmation or filter with its own page, and with what was typed there. If it cannot, it returns the refusal.
func (v *visit) askAgain(serve handler, refusal error) error {
	status, typed := statusOf(refusal), v.r.Form
	text := mask.Secrets(refusal.Error())
	switch {
	case status != http.StatusBadRequest && status != http.StatusConflict:
		return refusal
	case v.name == "act":
		serve, text = v.routes["GET confirm"], "Nothing was changed: "+text+"."
	case slices.Contains(lists, v.name):
		v.r.Form, text = url.Values{"handler": typed["handler"]}, "The filter is not applied: "+text+"."
	default:
		return refusal
	}
	p, err := serve(v)
	if err != nil || p.template == "" {
		return refusal
	}
	p.Refusal, p.Query, p.status = text, typed, status
	return v.answer(p, nil)
}

func (v *visit) fail(err error) {
	status := statusOf(err)
	if status == http.StatusInternalServerError && v.ctx.Err() == nil {
		v.cfg.Logger.Error("console: cannot answer", "page", v.name, "error", err)
	}
	title := map[int]string{http.StatusNotFound: "Not found", http.StatusInternalServerError: "That did not work", http.StatusServiceUnavailable: "No answer"}[status]
	if title == "" {
		title = "Refused"
	}
	if text := mask.Secrets(err.Error()); v.render(page{template: "problem", Title: title, Data: text, status: status}) != nil {
		http.Error(v.w, text, status)
	}
}

func (v *visit) get(name string) string { return v.r.Form.Get(name) }

func (v *visit) parseForm() (err error) {
	if err := v.r.ParseForm(); err != nil {
		return problem{http.StatusBadRequest, "the request cannot be read: " + err.Error()}
	}
	v.dropBlanks(v.r.Form)
	n := &v.number
	for name, into := range map[string]*int64{"entry": &n.entry, "job": &n.job, "action": &n.action, "before": &n.before, "through": &n.through, "rate": &n.rate} {
		var bad error
		*into, bad = parseNumber(name, cmp.Or(v.get(name), "0"))
		err = cmp.Or(err, bad)
	}
	return err
}

func parseNumber(name, text string) (int64, error) {
	n, err := strconv.ParseUint(text, 10, 63)
	if err != nil {
		return 0, problem{http.StatusBadRequest, fmt.Sprintf("%s is %.40q: give a whole number", name, text)}
	}
	return int64(n), nil
}
