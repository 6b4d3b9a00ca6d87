//go:build integration

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/testshop"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
)

func TestAReadOnlyUserCannotDownload(t *testing.T) {
	t.Parallel()
	db := testenv.NewDatabase(t, "postgres")
	writer := newBank(t, db, "{kind: sql}")
	require.NoError(t, writer.Router().Poison().Add(t.Context(), poison.Failure{Topic: writer.topic.Name(), Message: outbox.NewMessage([]byte("the payment"))}))
	b := &bank{Shop: &testshop.Shop{T: t}, config: filepath.Join(t.TempDir(), "millrace.yaml")}
	yaml := fmt.Sprintf("service: %s\ndatabase: {driver: postgres, dsn: %q}\n", writer.Config.Service, db.DSN+"&default_transaction_read_only=on")
	require.NoError(t, os.WriteFile(b.config, []byte(yaml), 0o600))

	payload, log := b.typing("", 1, "poison", "show", "1", "--payload")
	assert.Empty(t, payload)
	assert.Contains(t, log, "record the download in the audit log")
}
