package router

import (
	"github.com/millrace-go/millrace/internal/mask"
	"github.com/millrace-go/millrace/redact"
)

// RedactConfig turns off Millrace's own masking. Each field is "cards", the default, or "none".
type RedactConfig struct {
	// Errors masks card numbers, passwords and tokens in an error, before it is stored, logged, traced or sent in an alert.
	Errors string `yaml:"errors"`
	// Display masks card numbers in what the console and the CLI show, and also passwords and tokens in metadata and errors.
	Display string `yaml:"display"`
}

const redactNothing = "none"

var redactors = []string{"cards", redactNothing}

// Hooks returns the same choice for a store that is made without a router.
func (c RedactConfig) Hooks() *redact.Hooks {
	return &redact.Hooks{RawErrors: c.Errors == redactNothing, RawDisplay: c.Display == redactNothing}
}

// WithRedaction adds hooks that hide more text. They run after Millrace's own masking. The millrace command does not have them.
func WithRedaction(hooks redact.Hooks) Option {
	return func(r *Router) {
		r.redact.Errors = mask.Hook(r.redact.Errors).Then(hooks.Errors)
		r.redact.Display = mask.Hook(r.redact.Display).Then(hooks.Display)
		r.redact.RawErrors = r.redact.RawErrors || hooks.RawErrors
		r.redact.RawDisplay = r.redact.RawDisplay || hooks.RawDisplay
	}
}
