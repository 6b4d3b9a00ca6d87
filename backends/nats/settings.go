package nats

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/millrace-go/millrace/backends"
)

// login is what a URL says besides the address.
type login struct {
	secure                      bool
	user, password, credentials string
}

func connectOptions(cfg backends.Settings) (nodes []string, options []nats.Option, _ error) {
	var first login
	for i, raw := range cfg.URLs {
		node, l, err := parseURL(raw)
		switch {
		case err != nil:
			return nil, nil, fmt.Errorf("URL %d: %w", i+1, err)
		case i == 0:
			first = l
		case l != first && l != (login{secure: first.secure}):
			return nil, nil, fmt.Errorf("URL %d differs from the first in its scheme or its credentials: all servers share these", i+1)
		}
		nodes = append(nodes, node)
	}
	switch {
	case len(nodes) == 0:
		return nil, nil, errors.New("there is no URL")
	case cfg.TLS != nil && !first.secure:
		return nil, nil, errors.New("tls is set, but a nats:// URL does not use it: write natss://")
	case cfg.TLS != nil && cfg.TLS.InsecureSkipVerify:
		return nil, nil, errors.New("tls does not verify the server: give it the server's CA instead")
	case first.secure:
		options = append(options, nats.Secure(cmp.Or(cfg.TLS.Clone(), &tls.Config{MinVersion: tls.VersionTLS12})))
	}
	switch {
	case first.credentials != "":
		options = append(options, nats.UserCredentials(first.credentials))
	case first.user != "":
		options = append(options, nats.UserInfo(first.user, first.password))
	case first.password != "":
		options = append(options, nats.Token(first.password))
	}
	return nodes, options, nil
}

// parseURL quotes no part of the URL in its errors, because a password that is badly escaped can end up in any part.
func parseURL(raw string) (node string, l login, err error) {
	u, err := url.Parse(raw)
	if err != nil {
		return "", l, errors.New("it is not a URL: write nats://host:port, and percent-encode the user and the password")
	}
	query, badQuery := url.ParseQuery(u.RawQuery)
	l = login{secure: u.Scheme == "natss", user: u.User.Username(), credentials: query.Get("credentials")}
	l.password, _ = u.User.Password()
	switch {
	case u.Scheme != "nats" && !l.secure:
		err = errors.New("it must start with nats://, or with natss:// for TLS")
	case u.Hostname() == "" || strings.Contains(u.Host, ",") || strings.Trim(u.Path, "/") != "" || u.Fragment != "":
		err = errors.New("it must name one host, and no path: list further servers in urls")
	case badQuery != nil || len(query) > min(len(l.credentials), 1):
		err = errors.New("its only parameter is credentials, the path of a file: TLS settings belong in tls")
	case u.User != nil && (l.password == "" || l.credentials != ""):
		err = errors.New("write one of nats://user:password@host, nats://:token@host and nats://host?credentials=FILE")
	}
	return "nats://" + net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "4222")), l, err
}
