package entries

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestDifference(t *testing.T) {
	for _, c := range [][3]string{
		{"a b c d e", "a x c d y", "  a|- b|+ x|  d|- e|+ y"},
		{"a b", "x a b", "+ x"},
		{"a b a", "a a", "  a|- b"},
		{"a b", "b a", "- a|  b|+ a"},
		{"a", "", "- a|+ "},
		{`{"n":1}`, `{ "n":1 }`, ""},
	} {
		assert.Equal(t, c[2], strings.Join(Difference(strings.ReplaceAll(c[0], " ", "\n"), strings.ReplaceAll(c[1], " ", "\n")), "|"), c)
	}
}
