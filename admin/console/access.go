package console

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// admit returns the name that changes are recorded under, or answers the request with a refusal.
// A refusal is plain text, which tells a stranger nothing about the service.
func (c *Console) admit(w http.ResponseWriter, r *http.Request) (operator string, ok bool) {
	switch {
	case c.origins.Check(r) != nil:
		http.Error(w, "Refused: another site asked for this change. Make it from the console's own page.", http.StatusForbidden)
	case c.cfg.Operator != nil:
		if operator = strings.TrimSpace(c.cfg.Operator(r)); operator != "" {
			return operator, true
		}
		http.Error(w, "Refused: sign in as an operator first.", http.StatusForbidden)
	case c.cfg.Token != "":
		if name, token, _ := r.BasicAuth(); same(token, c.cfg.Token) && strings.TrimSpace(name) != "" {
			return strings.TrimSpace(name) + " (console, " + hostOf(r.RemoteAddr) + ")", true
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="Millrace console", charset="UTF-8"`)
		http.Error(w, "Sign in with your name, for the audit log, and the console's token as the password.", http.StatusUnauthorized)
	case isLocal(r):
		return "", true // the process's own user
	default:
		http.Error(w, "Refused: without a token, the console answers only its own machine, as localhost. Set a token to reach it another way.", http.StatusForbidden)
	}
	return "", false
}

// same compares hashes, so that the time taken gives away neither content nor length.
func same(a, b string) bool {
	x, y := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(x[:], y[:]) == 1
}

// isLocal checks the Host too: a page elsewhere can point its own name at 127.0.0.1.
// A request that a proxy passed on only looks local.
func isLocal(r *http.Request) bool {
	proxied := r.Header.Get("Forwarded")+r.Header.Get("X-Forwarded-For")+r.Header.Get("X-Real-Ip") != ""
	return !proxied && isLoopback(hostOf(r.RemoteAddr)) && isLoopback(hostOf(r.Host))
}

func hostOf(address string) string { return (&url.URL{Host: address}).Hostname() }

func isLoopback(host string) bool {
	ip, _ := netip.ParseAddr(host)
	return ip.IsLoopback() || strings.EqualFold(host, "localhost")
}
