package console

import (
	"errors"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/millrace-go/millrace/admin"
)

// serviceMark begins the name of a service's directory, such as "@shop/". It tells that from the prefix under which the console is mounted.
const serviceMark = "@"

// NewFleet returns one console for all services of a fleet. Its first page has their trouble and the map of their topics,
// and its search follows a message through every database. Each service has its usual pages under "@NAME/".
func NewFleet(fleet *admin.Fleet, cfg Config) (*Console, error) {
	if fleet == nil {
		return nil, errors.New("console: the fleet is nil: pass one from admin.NewFleet")
	}
	return newConsole(nil, fleet, cfg)
}

// fleetRoutes are the pages that belong to no one service.
var fleetRoutes = map[string]handler{
	"GET ":            (*visit).topicMap,
	"GET follow":      (*visit).follow,
	"GET console.css": (*visit).asset,
	"GET console.js":  (*visit).asset,
	"GET icon.svg":    (*visit).asset,
}

// serviceInPath returns the service of a fleet in whose directory the page is.
func (v *visit) serviceInPath() (service string, ok bool) {
	dir, _ := path.Split(v.r.URL.Path)
	service, marked := strings.CutPrefix(path.Base(dir), serviceMark)
	return service, marked && v.admin == nil
}

// enter hands a visit in a service's directory to that service's console.
func (v *visit) enter() error {
	service, ok := v.serviceInPath()
	if !ok {
		return nil
	}
	if v.root = "../"; path.Ext(v.name) != "" { // an asset, which the page about a missing database needs too
		return nil
	}
	a, err := v.fleet.Admin(v.ctx, service)
	if err != nil && !errors.Is(err, admin.ErrNotFound) {
		return problem{http.StatusServiceUnavailable, err.Error()}
	} else if err != nil {
		return err
	}
	own, known := v.services.Load(service)
	if !known {
		c, err := newConsole(a, v.fleet, v.cfg)
		if err != nil {
			return err
		}
		own, _ = v.services.LoadOrStore(service, c)
	}
	v.Console = own.(*Console)
	return nil
}

// linkIn returns the address of one of a service's pages, as seen from this page. It is empty if this console has none.
func (v *visit) linkIn(service, page string) string {
	switch {
	case v.admin != nil && v.admin.Service() == service:
		return "./" + page
	case slices.Contains(v.fleet.Services(), service):
		return v.root + serviceMark + service + "/" + page
	}
	return ""
}

// journey is what a search of all databases found.
type journey struct {
	admin.Journey
	v *visit
}

// Link returns the address of a page of one of the journey's services, or "".
func (j journey) Link(service, page string, pairs ...any) string {
	return j.v.linkIn(service, link(page, nil, pairs...))
}

// LinkTo returns the page on which to deal with a message at one handler.
func (j journey) LinkTo(id string, o admin.Outcome) string {
	if n := len(o.Poison); n > 0 && o.State == admin.Dead {
		return j.Link(o.Service, "entry", "entry", o.Poison[n-1].ID)
	}
	return j.Link(o.Service, "message", "id", id)
}

func (v *visit) follow() (page, error) {
	return page{template: "follow", Title: "Journey", Data: journey{v.fleet.Follow(v.ctx, v.get("q")), v}}, nil
}
