// Package redact keeps sensitive text, such as card numbers, out of errors and away from operators.
//
// Give [Hooks] to router.WithRedaction or to store.Config, or name [Cards] under the config's redact key.
// See docs/redaction.md.
package redact

// Hooks are the functions that hide sensitive text. Each returns its argument with the sensitive
// parts replaced, and a nil one hides nothing.
//
// A hook must be quick and safe for concurrent use. It may be given its own result again, and should leave that as it is.
// If it panics, the whole text is replaced by a note that says so.
type Hooks struct {
	// Errors cleans the whole text of an error, a panic or a saga's reason, before that is stored, logged, traced or sent in an alert.
	Errors func(text string) string
	// Display cleans what package admin returns, and so what the console and the CLI show: payloads, the values of
	// metadata, the state of sagas, and stored errors. It changes nothing in the database. A payload may not be UTF-8.
	Display func(text string) string
}
