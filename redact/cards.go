package redact

import (
	"encoding/json"
	"strings"

	"github.com/millrace-go/millrace/internal/mask"
)

const minDigits, maxDigits = 13, 19

// Cards replaces each payment card number in text by its last four digits, as in "[card ****4242]".
//
// A card number has 13 to 19 digits, begins as a card network's numbers do, and passes the Luhn check.
// Its digits may be in groups, with a space or a dash between them. UUIDs, hashes, timestamps and
// decimal fractions are left alone. A JSON object, array or string stays JSON.
func Cards(text string) string {
	cards := findCards(text)
	if len(cards) == 0 {
		return text
	}
	var out strings.Builder
	// A number alone is valid JSON too, but it is more likely the value of a header.
	isJSON, inString, done := strings.ContainsAny(text, `{["`) && json.Valid([]byte(text)), false, 0
	for _, card := range cards {
		before, number := text[done:card.start], text[card.start:card.end]
		out.WriteString(before)
		done, inString = card.end, endsInString(before, inString)
		switch {
		case !isJSON || inString:
			out.WriteString(masked(number))
		case strings.ContainsAny(before[max(0, len(before)-1):]+text[done:min(done+1, len(text))], "+-eE"):
			out.WriteString(number) // with a sign or an exponent it is an amount
		default:
			out.WriteString(`"` + masked(number) + `"`)
		}
	}
	return out.String() + text[done:]
}

var withoutSeparators = strings.NewReplacer(" ", "", "-", "")

func masked(number string) string {
	number = withoutSeparators.Replace(number)
	return mask.Card + number[len(number)-4:] + "]"
}

// endsInString reports whether a piece of JSON ends inside a string.
func endsInString(piece string, inString bool) bool {
	for i := 0; i < len(piece); i++ {
		switch piece[i] {
		case '\\':
			i++
		case '"':
			inString = !inString
		}
	}
	return inString
}

type span struct{ start, end int }

// findCards joins numbers that overlap, because it cannot tell which of them is the card.
func findCards(text string) (cards []span) {
	for i := 0; i < len(text); {
		if n := harmless(text, i); n > 0 {
			i += n
			continue
		}
		n := prefixOf(text[i:], isDigit)
		if n == 0 {
			i++
			continue
		}
		switch end, last := i+cardLength(text[i:]), len(cards)-1; {
		case end == i || isDecimalPoint(text, i-1) || isDecimalPoint(text, end):
		case last >= 0 && i < cards[last].end:
			cards[last].end = max(cards[last].end, end)
		default:
			cards = append(cards, span{i, end})
		}
		i += n
	}
	return cards
}

// cardLength returns the length in bytes of the longest card number that text begins with, or 0.
func cardLength(text string) (length int) {
	number := make([]byte, 0, maxDigits)
	for at := 0; ; at++ {
		n := prefixOf(text[at:], isDigit)
		if n == 0 || len(number)+n > maxDigits {
			return length
		}
		if number, at = append(number, text[at:at+n]...), at+n; isCard(number) {
			length = at
		}
		// Only a card's last group is short. That tells it from a date, or from an amount with spaces.
		if n < 4 || at == len(text) || text[at] != ' ' && text[at] != '-' {
			return length
		}
	}
}

// isCard leaves out numbers that begin with 1 or 20, as Unix times and dates do.
func isCard(number []byte) bool {
	if len(number) < minDigits {
		return false
	}
	switch start := string(number[:2]); {
	case "30" <= start && start <= "69":
		return passesLuhn(number)
	case "22" <= start && start <= "27", "80" <= start:
		return len(number) >= 16 && passesLuhn(number)
	}
	return false
}

func passesLuhn(number []byte) bool {
	sum := 0
	for i, c := range number {
		digit := int(c - '0')
		if (len(number)-i)%2 == 0 {
			digit = digit*2%10 + digit/5
		}
		sum += digit
	}
	return sum%10 == 0
}

// harmless returns the length of the UUID, hash or escape that begins at text[i], or 0. Its digits belong to no card.
func harmless(text string, i int) int {
	rest := text[i:]
	switch {
	case strings.HasPrefix(rest, `\\`):
		return 2
	case strings.HasPrefix(rest, `\u`) && prefixOf(rest[2:], isHex) >= 4:
		return 6
	case strings.HasPrefix(rest, "%20"), strings.HasPrefix(rest, "%22"), strings.HasPrefix(rest, "%27"): // a space or a quote in a URL
		return 3
	case i > 0 && isHex(text[i-1]):
		return 0
	case startsWithUUID(rest):
		return len(uuidShape)
	}
	// These are the lengths of MD5 and of a trace id, of SHA-1, and of SHA-256.
	if n := prefixOf(rest, isHex); (n == 32 || n == 40 || n == 64) && prefixOf(rest, isDigit) < n {
		return n
	}
	return 0
}

const uuidShape = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"

func startsWithUUID(text string) bool {
	for i := range len(uuidShape) {
		if i == len(text) || uuidShape[i] == '-' && text[i] != '-' || uuidShape[i] == 'x' && !isHex(text[i]) {
			return false
		}
	}
	return prefixOf(text[len(uuidShape):], isHex) == 0
}

func isDecimalPoint(text string, i int) bool {
	return 0 < i && i < len(text)-1 && text[i] == '.' && isDigit(text[i-1]) && isDigit(text[i+1])
}

// prefixOf counts the bytes at the start of text that are of one kind.
func prefixOf(text string, is func(byte) bool) (n int) {
	for n < len(text) && is(text[n]) {
		n++
	}
	return n
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
func isHex(c byte) bool   { return isDigit(c) || 'a' <= c && c <= 'f' || 'A' <= c && c <= 'F' }
