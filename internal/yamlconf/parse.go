package yamlconf

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

var syntaxMessage = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)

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
			return nil, syntaxError(name, err)
		case isNull(document.Content[0]):
		case root != nil:
			return nil, fmt.Errorf("%s:%d: a second YAML document starts here: remove the --- or split the file", name, document.Line)
		default:
			root = document.Content[0]
		}
	}
}

func syntaxError(name string, err error) error {
	parts := syntaxMessage.FindStringSubmatch(err.Error())
	line, cause := parts[1], parts[2]
	fix := `indent evenly with spaces, not tabs, and quote values that hold punctuation, such as "${NAME}" inside { } or [ ]`
	switch {
	case strings.Contains(cause, "unknown anchor"): // the parser quotes the name, which may be a password that starts with *
		cause, fix = "an alias has no anchor", "define the &anchor above it, or quote a value that starts with *"
	case strings.Contains(cause, "UTF-") || strings.Contains(cause, "Unicode") || strings.Contains(cause, "control characters"):
		fix = "save the file as plain text in UTF-8"
	case strings.Contains(cause, "escape") || strings.Contains(cause, "hexdecimal"):
		line, fix = cmp.Or(line, "1"), "put a value with backslashes in single quotes"
	default:
		line = cmp.Or(line, "1") // the parser leaves the first line's number out
	}
	if line != "" {
		name += ":" + line
	}
	return fmt.Errorf("%s: not valid YAML (%s): %s", name, cause, fix)
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }
