package console

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/mask"
)

// visit is one request, and its answer.
type visit struct {
	*Console
	w        http.ResponseWriter
	r        *http.Request
	name     string // of the page
	operator string
	// root is the way from the page up to the pages of its fleet: "../", or empty.
	root string
}

// page is what a template gets.
type page struct {
	Title string
	Data  any

	Service, Section string
	Notice           notice
	// Here is the page's own address. Pass it to an action as "back".
	Here     string
	ReadOnly bool
	Query    url.Values
	// Top says that the page belongs to a fleet, and not to one service. Root is as in a visit.
	Top    bool
	Root   string
	status int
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

// show answers with a page whose times count from the database's clock.
func (v *visit) show(name string, p page) error {
	now, err := v.admin.Now(v.r.Context())
	if err != nil {
		return err
	}
	v.clockOffset.Store(int64(time.Until(now)))
	return v.render(name, p)
}

// render needs no database.
func (v *visit) render(name string, p page) error {
	if p.Top, p.Root, p.Service = v.admin == nil, v.root, plural(len(v.fleet.Services()), "service"); !p.Top {
		p.Service = v.admin.Service()
	}
	p.Section, p.Notice = sections[name], v.notices.take(v.get("done"))
	p.ReadOnly, p.Query = v.cfg.ReadOnly, v.r.URL.Query()
	p.Here = cmp.Or(p.Here, link(cmp.Or(v.name, "./"), p.Query))
	var html bytes.Buffer
	if err := v.templates().ExecuteTemplate(&html, name+".html", p); err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(max(p.status, http.StatusOK))
	_, _ = html.WriteTo(v.w) // the browser has left
	return nil
}

// redirect keeps the address relative, which [http.Redirect] would not.
func (v *visit) redirect(to string) error {
	v.w.Header().Set("Location", to)
	v.w.WriteHeader(http.StatusSeeOther)
	return nil
}

func (v *visit) asset() error {
	http.ServeFileFS(v.w, v.r, files, "assets/"+v.name)
	return nil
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

func (v *visit) fail(err error) {
	status := statusOf(err)
	if status == http.StatusInternalServerError && v.r.Context().Err() == nil {
		v.cfg.Logger.Error("console: cannot answer", "page", v.name, "error", err)
	}
	title := map[int]string{http.StatusNotFound: "Not found", http.StatusInternalServerError: "That did not work", http.StatusServiceUnavailable: "No answer"}[status]
	if title == "" {
		title = "Refused"
	}
	if text := mask.Secrets(err.Error()); v.render("problem", page{Title: title, Data: text, status: status}) != nil {
		http.Error(v.w, text, status)
	}
}

func (v *visit) get(name string) string { return v.r.Form.Get(name) }

// number reads a parameter that is 0 if absent.
func (v *visit) number(name string) (int64, error) {
	if v.get(name) == "" {
		return 0, nil
	}
	return parseNumber(name, v.get(name))
}

func parseNumber(name, text string) (int64, error) {
	n, err := strconv.ParseUint(text, 10, 63)
	if err != nil {
		return 0, problem{http.StatusBadRequest, fmt.Sprintf("%s is %.40q: give a whole number", name, text)}
	}
	return int64(n), nil
}
