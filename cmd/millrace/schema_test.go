//go:build integration

package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
)

func TestTheCLIRefusesTablesFurtherDownTheSearchPath(t *testing.T) {
	t.Parallel()
	db := testenv.NewDatabase(t, "postgres")
	b := newBank(t, db, "{kind: sql}")
	b.Router()
	var own string
	require.NoError(t, b.DB.QueryRowContext(t.Context(), "SELECT current_schema()").Scan(&own))
	unclear := fmt.Sprintf("driver: postgres, dsn: %q", strings.Replace(db.DSN, "search_path=", "search_path=public,", 1))
	configure := func(database, bus string) {
		require.NoError(t, os.WriteFile(b.config, fmt.Appendf(nil, "service: bank\ndatabase: {%s%s}\ntransport: {%[1]s%[3]s}\n", unclear, database, bus), 0o600))
	}

	configure("", "")
	for _, command := range []string{"status", "migrate status", "migrate apply"} {
		assert.Contains(t, b.run(1, command), "set database.schema", command)
	}
	configure(", schema: "+own, "")
	assert.Contains(t, b.run(1, "migrate apply"), "transport.schema")
	configure(", schema: "+own, ", schema: "+own)
	b.run(0, "migrate status")
}
