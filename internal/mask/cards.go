package mask

import (
	"encoding/json"
	"strings"
)

const minDigits, maxDigits = 13, 19

type span struct{ start, end int }

// A card is a card number as it is written in a text.
type card struct {
	written string
	// bare says that it is a number in JSON, where its mask needs quotes.
	bare bool
}

// Cards is redact.Cards.
func Cards(text string) string { return replaceCards(text, card.mask) }

var withoutSeparators = strings.NewReplacer(" ", "", "-", "", "+", "", "%20", "", "\u00a0", "")

func (c card) mask() string {
	digits := withoutSeparators.Replace(c.written)
	return "[card ****" + digits[len(digits)-4:] + "]"
}

// replaceCards puts a mask in place of each card. JSON stays JSON.
func replaceCards(text string, mask func(card) string) string {
	found := findCards(text)
	if len(found) == 0 {
		return text
	}
	var out strings.Builder
	// A number alone is valid JSON too, but it is more likely the value of a header.
	isJSON, inString, done := strings.ContainsAny(text, `{["`) && json.Valid([]byte(text)), false, 0
	for _, at := range found {
		before, number := text[done:at.start], text[at.start:at.end]
		out.WriteString(before)
		done, inString = at.end, endsInString(before, inString)
		switch {
		case !isJSON || inString:
			out.WriteString(mask(card{written: number}))
		case strings.ContainsAny(before[max(0, len(before)-1):]+text[done:min(done+1, len(text))], "+-eE"):
			out.WriteString(number) // with a sign or an exponent it is an amount
		default:
			out.WriteString(`"` + mask(card{written: number, bare: true}) + `"`)
		}
	}
	return out.String() + text[done:]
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

// findCards joins numbers that overlap, because it cannot tell which of them is the card.
func findCards(text string) (cards []span) {
	for i := 0; i < len(text); {
		if c := text[i]; !isHex(c) && c != '\\' && c != '%' {
			i++
			continue
		}
		if n := harmless(text, i); n > 0 {
			i += n
			continue
		}
		n := prefixOf(text[i:], isDigit)
		if n == 0 {
			i++
			continue
		}
		switch end, last := i+cardLength(text[:i], text[i:]), len(cards)-1; {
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
func cardLength(before, text string) (length int) {
	number := make([]byte, 0, maxDigits)
	for at := 0; ; {
		n := prefixOf(text[at:], isDigit)
		if n == 0 || len(number)+n > maxDigits {
			return length
		}
		number, at = append(number, text[at:at+n]...), at+n
		// Unix times, dates and most ids that are made from a time begin with 1 or 20.
		if len(number) >= minDigits && string(number[:2]) >= "22" {
			switch label := labelAtEnd(before); {
			case label == idLabel && !strings.Contains(text[:at], " "):
			case label == cardLabel && length == 0, isIssued(number): // a gateway also quotes a card that was mistyped
				length = at
			}
		}
		// Only a card's last group is short, and dashes join no long groups. That tells it from a date, an amount or an order number.
		gap := separatorLength(text[at:])
		if gap == 0 || n < 4 || n > 6 && text[at] == '-' {
			return length
		}
		at += gap
	}
}

func separatorLength(text string) int {
	for _, separator := range []string{" ", "-", "+", "%20", "\u00a0"} {
		if strings.HasPrefix(text, separator) {
			return len(separator)
		}
	}
	return 0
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
	// These are the lengths of a MongoDB id, of MD5 and of a trace id, of SHA-1, and of SHA-256.
	if n := prefixOf(rest, isHex); (n == 24 || n == 32 || n == 40 || n == 64) && prefixOf(rest, isDigit) < n {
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
