package nats

import (
	"errors"

	"github.com/nats-io/nats.go"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/dsn"
)

func connectOptions(cfg backends.Settings) (nodes []string, options []nats.Option, _ error) {
	c, err := dsn.Form{Scheme: "nats", DefaultPort: "4222", Parameter: "credentials"}.Parse(cfg.URLs, cfg.TLS)
	switch {
	case err != nil:
		return nil, nil, err
	case c.HasUser && (c.Password == "" || c.HasParameter), c.HasParameter && c.Parameter == "":
		return nil, nil, errors.New("write one of nats://user:password@host, nats://:token@host and nats://host?credentials=FILE")
	case c.Parameter != "":
		options = append(options, nats.UserCredentials(c.Parameter))
	case c.User != "":
		options = append(options, nats.UserInfo(c.User, c.Password))
	case c.Password != "":
		options = append(options, nats.Token(c.Password))
	}
	if c.TLS != nil {
		options = append(options, nats.Secure(c.TLS))
	}
	for _, address := range c.Addresses {
		nodes = append(nodes, "nats://"+address)
	}
	return nodes, options, nil
}
