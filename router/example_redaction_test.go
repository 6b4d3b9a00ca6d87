package router_test

import (
	"context"
	"database/sql"
	"regexp"

	"github.com/millrace-go/millrace/redact"
	"github.com/millrace-go/millrace/router"
)

var email = regexp.MustCompile(`[\w.+-]+@[\w.-]+`)

func hide(text string) string { return email.ReplaceAllString(text, "[email]") }

func newRedactingRouter(ctx context.Context, cfg router.Config, db *sql.DB) (*router.Router, error) {
	return router.New(ctx, cfg, db, router.WithRedaction(redact.Hooks{Errors: hide, Display: hide}))
}
