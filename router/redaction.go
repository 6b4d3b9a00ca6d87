package router

import (
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/fault"
	"github.com/millrace-go/millrace/internal/mask"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/redact"
)

// RedactConfig chooses what is hidden. Each field is "none" or "cards", which is [redact.Cards]. Default "none".
type RedactConfig struct {
	// Errors cleans the text of errors before it is stored, logged, traced or sent in an alert.
	Errors string `yaml:"errors"`
	// Display cleans what the console and the CLI show of payloads, metadata and stored errors.
	Display string `yaml:"display"`
}

const redactCards = "cards"

var redactors = []string{"none", redactCards}

// Hooks returns the chosen functions, for a store that is made without a router.
func (c RedactConfig) Hooks() *redact.Hooks {
	named := map[string]func(string) string{redactCards: redact.Cards}
	return &redact.Hooks{Errors: named[c.Errors], Display: named[c.Display]}
}

// WithRedaction adds hooks that hide sensitive text. They run after those of [Config.Redact].
// The millrace command has only those of the config.
func WithRedaction(hooks redact.Hooks) Option {
	return func(r *Router) {
		r.redact.Errors = mask.Hook(r.redact.Errors).Then(hooks.Errors)
		r.redact.Display = mask.Hook(r.redact.Display).Then(hooks.Display)
	}
}

// redacting cleans the errors that reach Poison. [Router.observe] has cleaned those of an attempt,
// but a replaced chain can have other middlewares in between.
func (r *Router) redacting(poison message.HandlerMiddleware) message.HandlerMiddleware {
	clean := middleware.RedactErrors(r.db().Redact)
	return func(next message.HandlerFunc) message.HandlerFunc { return poison(clean(next)) }
}

// redactingClassifier cleans what a classifier returns, because that can unwrap an error and quote the original.
func (r *Router) redactingClassifier(classify func(error) error) func(error) error {
	if classify == nil {
		return nil
	}
	return func(err error) error {
		return r.db().Redact.Error(fault.Recover(func() error { return classify(err) }))
	}
}
