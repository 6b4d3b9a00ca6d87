package compat_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/router"
)

// The file sets every key of the release. Each must still be accepted, and must show in the effective config.
func TestReleasedConfigKeysRemain(t *testing.T) {
	for name, value := range map[string]string{
		"DB_PASSWORD": "secret", "AMQP_PASSWORD": "secret", "HOOK_TOKEN": "secret", "WORKERS": "5",
		"MYSQL_DSN": "shop@tcp(db.example:3306)/bus", "REDIS_URL": "redis://cache.example",
	} {
		t.Setenv(name, value)
	}
	cfg, err := router.LoadConfig("testdata/config.yaml")
	require.NoError(t, err)

	// The effective config leaves out the keys of the other transport.
	var keys []string
	for _, cfg.Transport.Kind = range []string{"amqp", "sql"} {
		effective, err := json.Marshal(cfg)
		require.NoError(t, err)
		keys = append(keys, keysIn("", effective)...)
	}
	keepsAll(t, "config-keys.txt", keys)
}

func keysIn(prefix string, value json.RawMessage) (keys []string) {
	var section map[string]json.RawMessage
	if json.Unmarshal(value, &section) != nil {
		return []string{prefix[1:]}
	}
	for name, inner := range section {
		keys = append(keys, keysIn(prefix+"."+name, inner)...)
	}
	return keys
}
