package admin

import (
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/millrace-go/millrace/internal/envelope"
)

var (
	// varying finds quoted text, and words with a digit. A UUID's parts may have none.
	varying = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\B'[^']*'|[\w-]*\d[\w-]*`)
	// label is what comes before a code or a reason.
	label = regexp.MustCompile(`(?i)(status|code|reason|errno|sqlstate|error|http|declined|rejected|refused)"?\s?[:=]?\s?$`)
	// beforeStatus is what may come before an HTTP status.
	beforeStatus = regexp.MustCompile(`(?i)(^|[:(\[=]|\b(returned|answered|responded|replied|received|said|says|got|with|response))\s?$`)
	// constant is a quoted name such as "card_expired".
	constant = regexp.MustCompile(`^["'][A-Za-z]+(_[A-Za-z]+)+["']$`)
)

// patternOf returns an error's first line, without what varies from message to message.
func patternOf(text string) string {
	line, _, _ := strings.Cut(envelope.Clip(text, 500), "\n")
	var pattern strings.Builder
	done := 0
	for _, at := range varying.FindAllStringIndex(line, -1) {
		before, part, after := line[max(0, at[0]-16):at[0]], line[at[0]:at[1]], line[at[1]:]
		switch quoted := part[0] == '"' || part[0] == '\''; {
		case quoted && !isReason(before, part, after):
			part = `"…"`
		case !quoted && !isCode(before, part, after):
			part = "#"
		}
		pattern.WriteString(line[done:at[0]] + part)
		done = at[1]
	}
	return envelope.Text(pattern.String()+line[done:], 200)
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
	isName := strings.HasPrefix(after, ":") && strings.HasSuffix(strings.TrimSpace(before), "{") || label.MatchString(quoted)
	return isName || constant.MatchString(quoted) || label.MatchString(before)
}

// isCode goes by the words around a number, because 402 can as well be an order's.
func isCode(before, word, after string) bool {
	const longest = 6
	if len(word) > longest {
		return false
	}
	n, _ := strconv.Atoi(word)
	if name := http.StatusText(n); n >= 400 && name != "" && (beforeStatus.MatchString(before) || strings.HasPrefix(fold(after), fold(name))) {
		return true
	}
	return label.MatchString(before)
}
