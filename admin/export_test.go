package admin

import (
	"context"
	"time"
)

// AlertStatus is the look that a check for incidents takes.
func (a *Admin) AlertStatus(ctx context.Context) (Status, error) { return a.status(ctx, glance) }

// SetPatience changes how long a database has to answer.
func (f *Fleet) SetPatience(d time.Duration) { f.patience = d }
