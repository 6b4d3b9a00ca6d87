package yamlconf

import (
	"reflect"
	"strings"
)

// suggest names the key of a section that is nearest to name, or else all of them.
func suggest(name string, section reflect.Type) string {
	name = strings.ToLower(name[:min(len(name), 40)])
	var keys []string
	best, least := "", len(name)/3+2
	for field := range section.Fields() {
		key := field.Tag.Get("yaml")
		keys = append(keys, key)
		if edits := distance(name, key); edits < least {
			best, least = key, edits
		}
	}
	if best != "" {
		return "did you mean " + best + "?"
	}
	return "check its indentation, or use one of " + strings.Join(keys, ", ")
}

// distance counts the bytes to insert, delete or replace to turn a into b.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
