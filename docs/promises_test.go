package docs_test

import (
	"io/fs"
	"os"
	"regexp"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
)

func TestEachPromiseHasATest(t *testing.T) {
	for _, fault := range unheld(t, os.DirFS("..")) {
		t.Error(fault)
	}
}

func TestAPromiseWithNoTestIsFound(t *testing.T) {
	files := fstest.MapFS{}
	for name, text := range map[string]string{
		"docs/guarantees.md": "## No promise\n### 1. First, held\n### Second\r\n### Untested\n### On a helper\n### Not compiled\n",
		"a_test.go": "// Why.\n//\n// Promise: First, held.\r\n// Promise: Second.\nfunc TestBoth(t *testing.T) {}\n" +
			"// Promise: No promise.\nfunc TestStray(t *testing.T) {}\n" +
			"// Promise: On a helper.\nfunc helper() {}\n",
		"testdata/b_test.go": "// Promise: Not compiled.\nfunc TestNever(t *testing.T) {}\n",
	} {
		files[name] = &fstest.MapFile{Data: []byte(text)}
	}
	require.Equal(t, []string{
		`TestStray names the promise "No promise", which is no ### heading of docs/guarantees.md`,
		`a mark of the promise "On a helper" is not in the comment of a test`,
		`no test has the comment "// Promise: Untested."`,
		`no test has the comment "// Promise: On a helper."`,
		`no test has the comment "// Promise: Not compiled."`,
	}, unheld(t, files))
}

// These read text that has been through [flatten].
var (
	promiseHeading = regexp.MustCompile(`(?m)^### (?:\d+\. )?(.*)`)
	promiseMark    = regexp.MustCompile(`(?m)^// Promise: (.*?)\.?$`)
	testBelow      = regexp.MustCompile(`^\n(?://.*\n)*func (Test\w+)\(`)
)

// unheld lists the promises that no test names, and the marks that join no test to a promise.
func unheld(t *testing.T, repo fs.FS) (found []string) {
	page, err := flatten(repo, "docs/guarantees.md")
	require.NoError(t, err)
	var promises []string
	for _, match := range promiseHeading.FindAllStringSubmatch(page, -1) {
		promises = append(promises, match[1])
	}
	require.NotEmpty(t, promises)

	source, held := compiledSource(t, repo, ".go"), map[string]bool{}
	for _, at := range promiseMark.FindAllStringSubmatchIndex(source, -1) {
		name, test := source[at[2]:at[3]], testBelow.FindStringSubmatch(source[at[1]:])
		switch {
		case test == nil:
			found = append(found, `a mark of the promise "`+name+`" is not in the comment of a test`)
		case !slices.Contains(promises, name):
			found = append(found, test[1]+` names the promise "`+name+`", which is no ### heading of docs/guarantees.md`)
		default:
			held[name] = true
		}
	}
	for _, name := range promises {
		if !held[name] {
			found = append(found, `no test has the comment "// Promise: `+name+`."`)
		}
	}
	return found
}
