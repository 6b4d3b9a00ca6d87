package mask

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Visible spells out what a terminal or a browser would hide or obey, as Go does in a string: control characters,
// marks that reorder text, and bytes that are not UTF-8. It leaves the characters in keep as they are.
func Visible(s, keep string) string {
	var out strings.Builder
	for len(s) > 0 {
		r, n := utf8.DecodeRuneInString(s)
		if strings.ContainsRune(keep, r) || unicode.IsGraphic(r) && (r != utf8.RuneError || n > 1) {
			out.WriteString(s[:n])
		} else {
			out.WriteString(strings.Trim(strconv.Quote(s[:n]), `"`))
		}
		s = s[n:]
	}
	return out.String()
}
