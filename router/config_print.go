package router

import "github.com/millrace-go/millrace/internal/yamlconf"

// Each struct that holds a secret hides it from %v, %#v and JSON, which are the ways that log/slog prints a value.

// String returns the effective config as YAML, with defaults filled in and secrets hidden.
// A config that is not valid is shown as it stands.
func (c Config) String() string { return yamlconf.YAML(c.redacted()) }

// MarshalJSON returns what [Config.String] does, as JSON. It is for display: the secrets are gone.
func (c Config) MarshalJSON() ([]byte, error) { return yamlconf.JSON(c.redacted()) }

// String returns one line with secrets hidden.
func (c DatabaseConfig) String() string { return yamlconf.Line(c.redacted()) }

// GoString hides secrets from %#v.
func (c DatabaseConfig) GoString() string { return "router.DatabaseConfig" + c.String() }

// MarshalJSON hides secrets from JSON logs.
func (c DatabaseConfig) MarshalJSON() ([]byte, error) { return yamlconf.JSON(c.redacted()) }

// String returns one line with secrets hidden.
func (c TransportConfig) String() string { return yamlconf.Line(c.redacted()) }

// GoString hides secrets from %#v.
func (c TransportConfig) GoString() string { return "router.TransportConfig" + c.String() }

// MarshalJSON hides secrets from JSON logs.
func (c TransportConfig) MarshalJSON() ([]byte, error) { return yamlconf.JSON(c.redacted()) }

// String returns one line with secrets hidden.
func (c RedisConfig) String() string { return yamlconf.Line(c.redacted()) }

// GoString hides secrets from %#v.
func (c RedisConfig) GoString() string { return "router.RedisConfig" + c.String() }

// MarshalJSON hides secrets from JSON logs.
func (c RedisConfig) MarshalJSON() ([]byte, error) { return yamlconf.JSON(c.redacted()) }

// String returns one line with secrets hidden.
func (c AlertsConfig) String() string { return yamlconf.Line(c.redacted()) }

// GoString hides secrets from %#v.
func (c AlertsConfig) GoString() string { return "router.AlertsConfig" + c.String() }

// MarshalJSON hides secrets from JSON logs.
func (c AlertsConfig) MarshalJSON() ([]byte, error) { return yamlconf.JSON(c.redacted()) }

// String names the service, and keeps the config's secrets out of a log that is handed the router.
func (r *Router) String() string { return "router of " + r.cfg.Service }

// GoString hides secrets from %#v.
func (r *Router) GoString() string { return r.String() }
