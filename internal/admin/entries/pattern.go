package entries

import (
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/envelope"
)

var (
	// labels are the words that come before a code or a reason.
	labels = []string{"status", "code", "reason", "errno", "sqlstate", "error", "http", "declined", "rejected", "refused"}
	// beforeStatus is what may come before an HTTP status.
	beforeStatus = regexp.MustCompile(`(?i)(^|[:(\[=]|\b(returned|answered|responded|replied|received|said|says|got|with|response))\s?$`)
	// constant is a quoted name such as "card_expired".
	constant = regexp.MustCompile(`^["'][A-Za-z]+(_[A-Za-z]+)+["']$`)
)

// patternOf returns an error's first line, without what varies from message to message.
func patternOf(text string) string {
	line, _, _ := strings.Cut(envelope.Clip(text, 500), "\n")
	var pattern strings.Builder
	for at, end := 0, 0; at < len(line); at = end {
		end = at + partLength(line, at)
		before, part, after := line[max(0, at-16):at], line[at:end], line[end:]
		switch quoted := len(part) > 1 && (part[0] == '"' || part[0] == '\''); {
		case quoted && !isReason(before, part, after):
			part = `"…"`
		case !quoted && strings.ContainsFunc(part, unicode.IsDigit) && !isCode(before, part, after):
			part = "#"
		}
		pattern.WriteString(part)
	}
	return envelope.Text(pattern.String(), 200)
}

// partLength measures the quoted text, the word or the other byte at a place. A regular expression for this would take most of the time of grouping.
func partLength(line string, at int) (n int) {
	switch rest := line[at:]; {
	case rest[0] == '"':
		for n = 1; n < len(rest); n++ {
			switch rest[n] {
			case '"':
				return n + 1
			case '\\':
				n++
			}
		}
		return 1
	case rest[0] == '\'' && (at == 0 || !isInWord(line[at-1])): // otherwise it is an apostrophe
		return 2 + strings.IndexByte(rest[1:], '\'')
	}
	for at+n < len(line) && (isInWord(line[at+n]) || line[at+n] == '-') { // a UUID is one word
		n++
	}
	return max(n, 1)
}

func isInWord(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '_'
}

func endsWithLabel(text string) bool {
	const blanks = " \t\f\r"
	for _, optional := range [...]string{blanks, ":=", blanks, `"`} { // from the end, as in `"code" : `
		if last := len(text) - 1; last >= 0 && strings.IndexByte(optional, text[last]) >= 0 {
			text = text[:last]
		}
	}
	text = strings.ToLower(text)
	return slices.ContainsFunc(labels, func(label string) bool { return strings.HasSuffix(text, label) })
}

// isReason also keeps the names in a JSON object, so that its reasons can be read.
func isReason(before, quoted, after string) bool {
	const longest = 40
	if len(quoted) > longest {
		return false
	}
	if strings.ContainsAny(quoted, "0123456789") {
		return isCode(before, quoted[1:len(quoted)-1], after)
	}
	isName := strings.HasPrefix(after, ":") && strings.HasSuffix(strings.TrimSpace(before), "{") || endsWithLabel(quoted)
	return isName || constant.MatchString(quoted) || endsWithLabel(before)
}

// isCode goes by the words around a number, because 402 can as well be an order's.
func isCode(before, word, after string) bool {
	const longest = 6
	if len(word) > longest {
		return false
	}
	n, _ := strconv.Atoi(word)
	name := http.StatusText(n)
	return endsWithLabel(before) || n >= 400 && name != "" && (beforeStatus.MatchString(before) || strings.HasPrefix(base.Fold(after), base.Fold(name)))
}

// Commonest returns the place of the first error that is of the most common kind. It is 0 if there are none.
func Commonest(errors []string) (first int) {
	patterns, counts := make([]string, len(errors)), map[string]int{}
	for i, text := range errors {
		patterns[i] = patternOf(text)
		counts[patterns[i]]++
	}
	for i, pattern := range patterns {
		if counts[pattern] > counts[patterns[first]] {
			first = i
		}
	}
	return first
}
