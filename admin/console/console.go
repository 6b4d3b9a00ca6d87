// Package console is the operator's web page: what is stuck, where a message is, and the buttons
// that set things right.
//
// A [Console] is an [http.Handler] that works under any prefix that ends in a slash. Its pages are
// rendered on the server and embedded, and load nothing from elsewhere. It always needs credentials: see [Config].
package console

import (
	"embed"
	"errors"
	"fmt"
	"html/template"
	"log/slog"
	"net/http"
	"path"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/mask"
)

// Config describes a [Console]. It needs either Token or Operator.
type Config struct {
	// Token lets in whoever has it: through the sign-in page, a [Console.SignInLink], or as the password in HTTP Basic authentication.
	// Changes are recorded under the name given with it. At least 16 characters.
	Token string
	// Operator lets the application's own sign-in decide instead. It is asked at every request, and returns the name to record
	// changes under, or "" to refuse the request.
	Operator func(*http.Request) string
	// ReadOnly refuses every change.
	ReadOnly bool
	// HidePayloads leaves payloads, metadata and the state of sagas off every page, and refuses downloads, unsealing and corrections.
	HidePayloads bool
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// Console serves the pages of one service, or of a fleet. It queries a database only to answer a request, and for jobs.
type Console struct {
	// admin is nil in the console of a fleet, which makes one console for each of its services.
	admin    *admin.Admin
	fleet    *admin.Fleet
	services sync.Map

	cfg     Config
	origins http.CrossOriginProtection
	history history
	notices notices
	// routes is the package's, which its own functions cannot name.
	routes map[string]handler
	// templates parses them on first use, so that a console which nobody opens costs nothing.
	templates func() *template.Template
	// clockOffset is how many nanoseconds the database's clock is ahead of this process's.
	clockOffset atomic.Int64
}

const minToken = 16

// New returns the console of a's service. For several services, see [NewFleet].
func New(a *admin.Admin, cfg Config) (*Console, error) {
	if a == nil {
		return nil, errors.New("console: the admin is nil: pass the router's, or one from admin.New")
	}
	fleet, err := admin.NewFleet(a)
	if err != nil {
		return nil, fmt.Errorf("console: %w", err)
	}
	return newConsole(a, fleet, cfg)
}

func newConsole(a *admin.Admin, fleet *admin.Fleet, cfg Config) (*Console, error) {
	switch {
	case cfg.Token == "" && cfg.Operator == nil:
		return nil, errors.New("console: it needs credentials, even on this machine: set Token, or set Operator if your program signs operators in")
	case cfg.Token != "" && cfg.Operator != nil:
		return nil, errors.New("console: set Token or Operator, not both")
	case cfg.Token != "" && len(strings.TrimSpace(cfg.Token)) < minToken:
		return nil, fmt.Errorf("console: the token is blank, or shorter than %d characters: make one with `openssl rand -hex 16`", minToken)
	}
	cfg.Logger = mask.Logger(cfg.Logger)
	c := &Console{admin: a, fleet: fleet, cfg: cfg, routes: routes}
	if a == nil {
		c.routes = fleetRoutes
	}
	c.templates = sync.OnceValue(c.parseTemplates)
	return c, nil
}

//go:embed templates assets
var files embed.FS

const policy = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// routes has every page in one directory, so that relative links hold under any prefix and behind any proxy.
var routes = map[string]handler{
	"GET ":            (*visit).overview,
	"GET poison":      (*visit).groups,
	"GET entries":     (*visit).entries,
	"GET entry":       (*visit).entry,
	"GET payload":     (*visit).download,
	"GET message":     (*visit).message,
	"GET search":      (*visit).search,
	"GET scheduled":   (*visit).waiting,
	"GET prepared":    (*visit).waiting,
	"GET waiting":     (*visit).waiting,
	"GET sagas":       (*visit).sagas,
	"GET saga":        (*visit).saga,
	"GET schedules":   (*visit).schedules,
	"GET audit":       (*visit).audit,
	"GET jobs":        (*visit).jobs,
	"GET job":         (*visit).job,
	"POST stop":       (*visit).stopJob,
	"GET map":         (*visit).topicMap,
	"GET follow":      (*visit).follow,
	"GET confirm":     (*visit).confirm,
	"POST act":        (*visit).act,
	"POST payload":    (*visit).download,
	"POST unseal":     (*visit).unseal,
	"POST correct":    (*visit).correct,
	"GET console.css": (*visit).asset,
	"GET console.js":  (*visit).asset,
	"GET icon.svg":    (*visit).asset,
}

// ServeHTTP implements [http.Handler].
func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h.Set("Content-Security-Policy", policy)
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")

	_, name := path.Split(r.URL.Path)
	v := &visit{Console: c, ctx: r.Context(), w: w, r: r, name: name}
	if !v.admit() {
		return
	}
	method := r.Method
	if method == http.MethodHead {
		method = http.MethodGet
	}
	err := v.enter()
	switch serve := v.routes[method+" "+name]; {
	case err != nil:
	case serve == nil:
		err = problem{http.StatusNotFound, "there is no such page: the console's address ends in a slash"}
	case c.cfg.ReadOnly && (method != http.MethodGet || name == "confirm"):
		err = problem{http.StatusForbidden, "this console is read-only: make the change with the millrace command, or in a console that is not"}
	case c.cfg.HidePayloads && (name == "payload" || name == "correct" || name == "unseal"):
		err = problem{http.StatusForbidden, "this console shows no payloads: use the millrace command, or a console that does"}
	default:
		if err = v.parseForm(); err == nil {
			err = v.answer(serve(v))
		}
		if err != nil {
			err = v.askAgain(serve, err)
		}
	}
	if err != nil {
		v.fail(err)
	}
}
