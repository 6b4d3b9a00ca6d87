package layers_test

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLibraryLinksNoDatabaseLayer(t *testing.T) {
	t.Parallel()
	const module = "github.com/millrace-go/millrace/"
	list := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, module+"...")
	list.Stderr = t.Output()
	out, err := list.Output()
	require.NoError(t, err)

	layer := regexp.MustCompile(`jmoiron/sqlx|gorm\.io|jackc/pgx|lib/pq|sqlite`)
	notLibrary := regexp.MustCompile(`^(cmd|docs|examples|integration|internal)\b`) // what is internal counts through its importers
	found := map[string][]string{}
	for line := range strings.Lines(string(out)) {
		pkg, deps, _ := strings.Cut(strings.TrimPrefix(line, module), " ")
		found[pkg] = layer.FindAllString(deps, -1)
	}
	require.Contains(t, found, "router")
	require.Contains(t, found["examples/layers/withgorm"], "gorm.io", "the search finds what is there")
	for pkg, layers := range found {
		switch {
		case pkg == "router/routertest": // only tests import it, and it runs on SQLite
			assert.Subset(t, []string{"sqlite"}, layers, pkg)
		case !notLibrary.MatchString(pkg):
			assert.Empty(t, layers, pkg)
		}
	}
}
