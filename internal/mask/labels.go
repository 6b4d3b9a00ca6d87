package mask

import "strings"

// A label is what the words just before a number say about it.
type label int

const (
	noLabel label = iota
	cardLabel
	idLabel
)

// labelAtEnd reads names such as `order #`, `"cardNumber":` and `txn_id=`.
func labelAtEnd(text string) label {
	name := strings.TrimRight(text, ` "'\:=#/_-`)
	// In "save order: 4242…" the colon ends a step of a wrapped error, and names nothing.
	endsStep := strings.HasPrefix(text[len(name):], ": ")
	word, before := lastWord(name)
	isID := word == "id"
	if isID || word == "number" || word == "num" || word == "no" || word == "nr" {
		word, _ = lastWord(before)
		endsStep = false
	}
	switch word {
	case "card", "creditcard", "cardnumber", "cardno", "pan", "cc", "visa", "mastercard", "amex":
		if !isID {
			return cardLabel
		}
	case "account", "acct", "method", "source", "instrument", "token": // some programs use the card's number as such an id
	case "order", "orders", "orderid", "orderno", "ord", "invoice", "invoices", "inv", "transaction", "transactions", "txn", "tx",
		"ref", "reference", "shipment", "tracking", "offset", "imei", "ean", "gtin", "sku":
		if !endsStep {
			return idLabel
		}
	default:
		if isID {
			return idLabel
		}
	}
	return noLabel
}

// lastWord returns the word that text ends with, in lower case, and the text before it and its separator.
// It knows the words of snake_case and of camelCase.
func lastWord(text string) (word, before string) {
	n := suffixOf(text, isLower)
	if n == 0 {
		n = suffixOf(text, isUpper)
	} else if n < len(text) && isUpper(text[len(text)-n-1]) {
		n++
	}
	return strings.ToLower(text[len(text)-n:]), strings.TrimRight(text[:len(text)-n], " _-.")
}

// suffixOf counts the bytes at the end of text that are of one kind.
func suffixOf(text string, is func(byte) bool) (n int) {
	for n < len(text) && is(text[len(text)-n-1]) {
		n++
	}
	return n
}

func isLower(c byte) bool  { return 'a' <= c && c <= 'z' }
func isUpper(c byte) bool  { return 'A' <= c && c <= 'Z' }
func isLetter(c byte) bool { return isLower(c) || isUpper(c) }
