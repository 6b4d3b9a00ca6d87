package yamlconf

import (
	"reflect"
	"strings"

	"github.com/agnivade/levenshtein"
)

// suggest names the key of a section that is nearest to name, or else all of them.
func suggest(name string, section reflect.Type) string {
	name = strings.ToLower(name[:min(len(name), 40)])
	var keys []string
	best, least := "", len(name)/3+2
	for field := range section.Fields() {
		key := field.Tag.Get("yaml")
		keys = append(keys, key)
		if edits := levenshtein.ComputeDistance(name, key); edits < least {
			best, least = key, edits
		}
	}
	if best != "" {
		return "did you mean " + best + "?"
	}
	return "check its indentation, or use one of " + strings.Join(keys, ", ")
}
