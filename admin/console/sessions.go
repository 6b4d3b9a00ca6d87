package console

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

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
