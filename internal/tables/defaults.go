package tables

import "time"

// The defaults for how long rows are kept, when a row counts as late, and how many are listed.
const (
	DefaultKeepInbox    = 30 * 24 * time.Hour
	DefaultKeepHistory  = 7 * 24 * time.Hour
	DefaultKeepResolved = 30 * 24 * time.Hour
	DefaultKeepInRedis  = 24 * time.Hour

	DefaultAlertLag       = 30 * time.Second
	DefaultReconcileAfter = 10 * time.Minute
	DefaultPageSize       = 100
)
