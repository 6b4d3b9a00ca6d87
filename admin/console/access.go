package console

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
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

const sessionLength = 12 * time.Hour

// sessions signs cookies with the console's token. So no process stores a session, and a new token ends them all.
type sessions string

func (s sessions) sign(text string) string {
	mac := hmac.New(sha256.New, []byte(s))
	mac.Write([]byte(text))
	return hex.EncodeToString(mac.Sum(nil))
}

// cookieName differs between tokens, because all ports of a host share their cookies.
func (s sessions) cookieName() string { return "millrace_" + s.sign("cookie")[:8] }

// begin leaves out the cookie's path. The browser then takes the directory of the sign-in page, which is right behind any proxy.
func (s sessions) begin(w http.ResponseWriter, r *http.Request, name string) {
	claim := fmt.Sprint(time.Now().Add(sessionLength).Unix(), ":", url.QueryEscape(name))
	http.SetCookie(w, &http.Cookie{
		Name: s.cookieName(), Value: claim + "/" + s.sign(claim), MaxAge: int(sessionLength.Seconds()), HttpOnly: true, SameSite: http.SameSiteLaxMode,
		Secure: r.TLS != nil || strings.HasPrefix(r.Header.Get("Origin"), "https://"),
	})
}

// nameIn returns the operator of the request's session, or "".
func (s sessions) nameIn(r *http.Request) string {
	for _, cookie := range r.CookiesNamed(s.cookieName()) {
		claim, signature, _ := strings.Cut(cookie.Value, "/")
		seconds, name, _ := strings.Cut(claim, ":")
		if end, _ := strconv.ParseInt(seconds, 10, 64); same(signature, s.sign(claim)) && time.Now().Unix() < end {
			name, _ = url.QueryUnescape(name) // begin has escaped it
			return name
		}
	}
	return ""
}
