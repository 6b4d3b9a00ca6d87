package yamlconf

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

var (
	syntaxMessage = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)
	// For these causes the parser counts lines from 0, and may give the line where the enclosing section starts.
	structureCause = regexp.MustCompile(`^did not find expected (key|node content|<document start>|'-'|',')`)
)

// parse returns the file's one document. Empty ones, as a stray --- makes, do not count.
func parse(name string, data []byte) (*yaml.Node, error) {
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, fmt.Errorf("%s: the file has no settings: check that it is the config file", name)
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, SyntaxError(name, data, err)
		case isNull(document.Content[0]):
		case root != nil:
			return nil, fmt.Errorf("%s:%d: a second YAML document starts here: remove the --- or split the file", name, document.Line)
		default:
			root = document.Content[0]
		}
	}
}

// SyntaxError rewords an error of the YAML parser, with its line and the likely fix.
func SyntaxError(name string, data []byte, err error) error {
	parts := syntaxMessage.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(parts[1]) // the parser leaves the first line's number out
	cause := parts[2]
	fix := `indent evenly with spaces, not tabs, and quote values that hold punctuation, such as "${NAME}" inside { } or [ ]`
	switch {
	case strings.Contains(cause, "unknown anchor"): // the parser quotes the name, which may be a password that starts with *
		return fmt.Errorf("%s: not valid YAML (an alias has no anchor): define the &anchor above it, or quote a value that starts with *", name)
	case strings.Contains(cause, "UTF-") || strings.Contains(cause, "Unicode") || strings.Contains(cause, "control characters"):
		return fmt.Errorf("%s: not valid YAML (%s): save the file as plain text in UTF-8", name, cause)
	case strings.Contains(cause, "escape") || strings.Contains(cause, "hexdecimal"):
		fix = "put a value with backslashes in single quotes"
	case strings.Contains(cause, "cannot start any token"):
		fix = "indent evenly with spaces, not tabs, remove any ``` line, and quote a value that starts with @, % or `"
	case structureCause.MatchString(cause):
		line, cause = line+1, cause+", on this line or below"
	}
	if before, _, pasted := bytes.Cut(data, []byte("\u00a0")); pasted {
		fix = fmt.Sprintf("replace the no-break space on line %d with a plain one, %s", bytes.Count(before, []byte("\n"))+1, fix)
	}
	return fmt.Errorf("%s:%d: not valid YAML (%s): %s", name, max(line, 1), cause, fix)
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }
