package tables_test

import (
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/store"
)

// Whoever adds a table must decide what an erasure does with it.
func TestTheManualSaysWhatErasureDoesWithEachTable(t *testing.T) {
	page, err := os.ReadFile("../../docs/privacy.md")
	require.NoError(t, err)
	steps, err := store.Migrations("postgres")
	require.NoError(t, err)
	checked := 0
	for _, step := range steps {
		for _, match := range regexp.MustCompile(`CREATE TABLE millrace_(\w+)`).FindAllStringSubmatch(step.SQL, -1) {
			if match[1] == "inbox" { // migration 003 drops it
				continue
			}
			checked++
			assert.Regexp(t, "(?m)^\\|[^|]*`"+match[1]+"`", string(page), "table %s", match[1])
		}
	}
	assert.Greater(t, checked, 20)
}

func TestMarkedAttemptsDecodeAsBefore(t *testing.T) {
	type attempt struct{ Error string }
	attempts := []attempt{{"first"}, {"second"}}
	marked := tables.MarkAttempts(tables.EncodeAttempts(attempts), `ann"`)
	assert.NotContains(t, marked, "ann")
	assert.Equal(t, attempts, tables.DecodeAttempts[attempt]([]byte(marked)))
}
