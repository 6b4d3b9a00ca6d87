// Package redact keeps sensitive text, such as card numbers, out of errors and away from operators.
//
// Millrace masks card numbers, passwords and bearer tokens by default. To hide more, give [Hooks] to
// router.WithRedaction or to store.Config. See docs/privacy.md.
package redact

import "github.com/millrace-go/millrace/internal/mask"

// Hooks are functions that hide more text, after Millrace's own masking. Each returns its argument with the sensitive
// parts replaced, and a nil one adds nothing.
//
// A hook must be quick and safe for concurrent use. It may be given its own result again, and should leave that as it is.
// If it panics, the whole text is replaced by a note that says so.
type Hooks struct {
	// Errors cleans the whole text of an error, a panic or a saga's reason, before that is stored, logged, traced or sent in an alert.
	Errors func(text string) string
	// Display cleans what package admin returns, and so what the console and the CLI show: payloads, the values of
	// metadata, the state of sagas, and stored errors. It changes nothing in the database. A payload may not be UTF-8.
	Display func(text string) string
	// RawErrors turns off Millrace's own masking of errors, and RawDisplay that of what is shown. The hooks still run.
	RawErrors, RawDisplay bool
}

// Cards replaces each payment card number in text by its last four digits, as in "[card ****4242]".
//
// A card number has the first digits and the length of a card network's numbers, and passes the Luhn check.
// Its digits may be in groups. After a word such as "card" it needs only 13 to 19 digits, and after one such as "order" or "id"
// it is left alone. So are UUIDs, hashes, timestamps and decimal fractions. A JSON object, array or string stays JSON.
func Cards(text string) string { return mask.Cards(text) }
