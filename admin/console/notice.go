package console

import (
	"crypto/rand"
	"net/url"
	"slices"
	"strings"
	"sync"
)

// notice is the banner that reports an action.
type notice struct {
	Tone, Text string
	// While is the id of an element. If it is set, a live page takes the banner down once that element has gone.
	While string

	ticket string
}

// notices keeps each banner until its page is shown. An address carries only a random ticket,
// so no link can invent a result, or repeat an old one.
type notices struct {
	mu      sync.Mutex
	waiting []notice
}

func (n *notices) put(one notice) (ticket string) {
	const kept = 100 // a client need not follow the redirect
	one.ticket = rand.Text()
	n.mu.Lock()
	defer n.mu.Unlock()
	n.waiting = append(n.waiting[max(0, len(n.waiting)-kept):], one)
	return one.ticket
}

func (n *notices) take(ticket string) (one notice) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if i := slices.IndexFunc(n.waiting, func(w notice) bool { return w.ticket == ticket }); i >= 0 {
		one = n.waiting[i]
		n.waiting = slices.Delete(n.waiting, i, i+1)
	}
	return one
}

// announce ends an action: it goes to one of the console's addresses, and shows the banner there.
func (v *visit) announce(to string, n notice) (page, error) {
	return page{redirect: relinked(to, "done", v.notices.put(n))}, nil
}

// unchanged ends an action that was refused because its page was out of date.
func (v *visit) unchanged(to string, refusal error) (page, error) {
	return v.announce(to, notice{Tone: "warn", Text: "Nothing was changed: " + refusal.Error() + "."})
}

// relinked sets one parameter in an address that the console has made.
func relinked(address, name, value string) string {
	rest, place, _ := strings.Cut(address, "#")
	page, query, _ := strings.Cut(rest, "?")
	values, _ := url.ParseQuery(query)
	return strings.TrimSuffix(link(page, values, name, value)+"#"+place, "#")
}

// back returns the address that an action was started from, with its filter and place, or else fallback.
// It follows the parameter "back" only to a page of this console.
func (v *visit) back(fallback string) string {
	address, err := url.Parse(v.get("back"))
	if err != nil || address.Path != "./" && !v.isPage(address.Path) {
		return fallback
	}
	return (&url.URL{Path: address.Path, RawQuery: address.Query().Encode(), Fragment: address.Fragment}).String()
}

func (v *visit) isPage(name string) bool { return name != "" && v.routes["GET "+name] != nil }
