package dsn

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
)

// A Form describes a broker's URLs. With an s after the scheme, a URL asks for TLS.
type Form struct {
	Scheme, DefaultPort string
	// Parameter is the only one that a URL may have.
	Parameter string
}

// Login is what a URL says besides the address.
type Login struct {
	User, Password, Parameter string
	// These tell an empty value from none.
	HasUser, HasParameter bool
	secure                bool
}

// Cluster is what the URLs of a broker's nodes say together.
type Cluster struct {
	Login
	Addresses []string
	// TLS is nil for a connection in the clear.
	TLS *tls.Config
}

// Parse takes the login from the first URL. The others may repeat it or leave it out.
// Its errors quote no part of a URL, because a password that is badly escaped can end up in any part.
func (f Form) Parse(urls []string, secure *tls.Config) (c Cluster, _ error) {
	for i, raw := range urls {
		address, l, err := f.parseNode(raw)
		switch {
		case err != nil:
			return c, fmt.Errorf("URL %d: %w", i+1, err)
		case i == 0:
			c.Login = l
		case l != c.Login && l != (Login{secure: c.secure}):
			return c, fmt.Errorf("URL %d differs from the first in its scheme, user, password or %s: all servers share these", i+1, f.Parameter)
		}
		c.Addresses = append(c.Addresses, address)
	}
	switch {
	case len(urls) == 0:
		return c, errors.New("there is no URL")
	case secure != nil && !c.secure:
		return c, fmt.Errorf("tls is set, but a %s:// URL does not use it: write %[1]ss://", f.Scheme)
	case secure != nil && secure.InsecureSkipVerify:
		return c, errors.New("tls does not verify the server: give it the server's CA instead")
	case c.secure:
		c.TLS = cmp.Or(secure.Clone(), &tls.Config{MinVersion: tls.VersionTLS12})
	}
	return c, nil
}

func (f Form) parseNode(raw string) (address string, l Login, err error) {
	u, err := url.Parse(raw)
	if err != nil {
		return "", l, fmt.Errorf("it is not a URL: write %s://host:port, and percent-encode the user and the password", f.Scheme)
	}
	query, badQuery := url.ParseQuery(u.RawQuery)
	l = Login{User: u.User.Username(), Parameter: query.Get(f.Parameter), HasUser: u.User != nil, HasParameter: query.Has(f.Parameter), secure: u.Scheme == f.Scheme+"s"}
	l.Password, _ = u.User.Password()
	port := cmp.Or(u.Port(), f.DefaultPort)
	number, badPort := strconv.ParseUint(port, 10, 16)
	switch {
	case u.Scheme != f.Scheme && !l.secure:
		err = fmt.Errorf("it must start with %s://, or with %[1]ss:// for TLS", f.Scheme)
	case u.Hostname() == "" || strings.Contains(u.Host, ","):
		err = errors.New("it must name one host: list further servers in urls")
	case badPort != nil || number == 0:
		err = errors.New("its port must be 1 to 65535")
	case strings.Trim(u.Path, "/") != "" || u.Fragment != "":
		err = errors.New("it must have no path and no fragment")
	case badQuery != nil || len(query) > 1 || len(query) != len(query[f.Parameter]):
		err = fmt.Errorf("its only parameter is %s, given once: TLS settings belong in tls", f.Parameter)
	}
	return net.JoinHostPort(u.Hostname(), port), l, err
}
