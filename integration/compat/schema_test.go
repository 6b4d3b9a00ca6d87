package compat_test

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/store"
)

// Users' databases have already run the release's migrations, so an edit would never reach them: add a new migration instead.
// The dumps stand for those databases.
func TestReleasedMigrationsAndDumpsAreUnchanged(t *testing.T) {
	var sums []string
	add := func(name, text string) { sums = append(sums, fmt.Sprintf("%s %x", name, sha256.Sum256([]byte(text)))) }
	for _, driver := range []string{"mysql", "postgres", "sqlite"} {
		steps, err := store.Migrations(driver)
		require.NoError(t, err)
		for _, step := range steps {
			add("migration "+driver+"/"+step.Name, step.SQL)
		}
	}
	dumps, err := filepath.Glob("../testdata/schema-*/*.sql")
	require.NoError(t, err)
	for _, path := range dumps {
		add("dump "+filepath.Base(filepath.Dir(path))+"/"+filepath.Base(path), readText(t, path))
	}
	keepsAll(t, "checksums.txt", sums)
}
