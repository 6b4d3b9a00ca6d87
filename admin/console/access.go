package console

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// signInAssets are all that a stranger may load. They are the same in every console.
var signInAssets = []string{"console.css", "icon.svg", "signin.js"}

// admit sets the name that changes are recorded under, or answers the request itself.
// No answer to a stranger says anything about the service. An address proves nothing, because a proxy may be on this machine.
func (v *visit) admit() (ok bool) {
	switch {
	case v.origins.Check(v.r) != nil:
		http.Error(v.w, "Refused: another site asked for this change. Make it from the console's own page.", http.StatusForbidden)
	case v.cfg.Operator != nil:
		if v.operator = strings.TrimSpace(v.cfg.Operator(v.r)); v.operator == "" {
			http.Error(v.w, "Refused: sign in as an operator first.", http.StatusForbidden)
		}
	case v.name == "signin":
		v.signIn()
	case slices.Contains(signInAssets, v.name):
		_, _ = v.asset() // it answers its own errors
	default:
		if name := v.signedIn(); name != "" {
			v.operator = name + " (console, " + (&url.URL{Host: v.r.RemoteAddr}).Hostname() + ")"
		} else {
			v.askToSignIn()
		}
	}
	return v.operator != ""
}

// signedIn returns the name that comes with the token, from a script, or with a session, from a browser. Otherwise it returns "".
func (v *visit) signedIn() string {
	if name, token, _ := v.r.BasicAuth(); same(token, v.cfg.Token) {
		return strings.TrimSpace(name)
	}
	return sessions(v.cfg.Token).nameIn(v.r)
}

// same compares hashes, so that the time taken gives away neither content nor length.
func same(a, b string) bool {
	x, y := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(x[:], y[:]) == 1
}
