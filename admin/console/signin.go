package console

import (
	"cmp"
	"net/http"
	"net/url"
	"os/user"
	"strings"

	"github.com/millrace-go/millrace/internal/envelope"
)

// SignInLink returns a link that signs a browser in with the console's Token. Keep it as secret as the token.
// base is the console's address, and ends in a slash. Changes are recorded under name, which defaults to the process's user.
//
// The token is in the link's fragment, which a browser sends to no server. The page then takes it out of the address bar.
func (c *Console) SignInLink(base, name string) string {
	if c.cfg.Token == "" {
		return base
	}
	if u, err := user.Current(); err == nil {
		name = cmp.Or(name, u.Username)
	}
	return base + "signin#" + url.Values{"name": {cmp.Or(name, "operator")}, "token": {c.cfg.Token}}.Encode()
}

// signInForm is what the template gets.
type signInForm struct {
	// Action is where the form goes. It names the page to return to.
	Action, Name, Problem string
}

// signIn serves the form, and begins a session for one that has the token.
func (v *visit) signIn() {
	const maxForm, maxName = 16 << 10, 100
	back := v.r.URL.Query().Get("back")
	form := signInForm{Action: link("signin", nil, "back", back)}
	if v.r.Method != http.MethodPost {
		v.showSignIn(form, http.StatusOK)
		return
	}
	v.r.Body = http.MaxBytesReader(v.w, v.r.Body, maxForm)
	form.Name = envelope.Clip(strings.TrimSpace(v.r.PostFormValue("name")), maxName)
	switch {
	case !same(strings.TrimSpace(v.r.PostFormValue("token")), strings.TrimSpace(v.cfg.Token)):
		form.Problem = "That is not this console's token. If the console made its own, each start prints a new link."
	case form.Name == "":
		form.Problem = "Give your name, for the audit log."
	default:
		sessions(v.cfg.Token).begin(v.w, v.r, form.Name)
		v.redirect("./" + back) // with this start, no address leads to another site
		return
	}
	v.showSignIn(form, http.StatusUnauthorized)
}

// askToSignIn gives a browser no challenge, because it would show its own dialog in place of the page.
func (v *visit) askToSignIn() {
	if !strings.Contains(v.r.Header.Get("Accept"), "text/html") {
		v.w.Header().Set("WWW-Authenticate", `Basic realm="Millrace console", charset="UTF-8"`)
		http.Error(v.w, "Sign in with your name, for the audit log, and the console's token as the password.", http.StatusUnauthorized)
		return
	}
	var root, back string
	if service, ok := v.serviceInPath(); ok { // one session covers the whole fleet
		root, back = "../", serviceMark+service+"/"
	}
	if v.r.Method == http.MethodGet {
		query := v.r.URL.Query()
		query.Del("token")
		back += link(v.name, query)
	}
	v.showSignIn(signInForm{Action: root + link("signin", nil, "back", back)}, http.StatusUnauthorized)
}

func (v *visit) showSignIn(form signInForm, status int) {
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	_ = v.templates().ExecuteTemplate(v.w, "signin.html", form) // the browser has left
}
