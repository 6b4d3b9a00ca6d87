package admin

import "context"

// AlertStatus is the look that a check for incidents takes.
func (a *Admin) AlertStatus(ctx context.Context) (Status, error) { return a.status(ctx, glance) }
