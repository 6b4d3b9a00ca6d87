package admin

import (
	"context"
	"time"

	"github.com/millrace-go/millrace/internal/admin/status"
)

// AlertStatus is the look that a check for incidents takes.
func (a *Admin) AlertStatus(ctx context.Context) ([]status.Finding, error) {
	return status.Findings(ctx, a.scope, time.Minute)
}

// SetPatience changes how long a database has to answer.
func (f *Fleet) SetPatience(d time.Duration) { f.all.Patience = d }
