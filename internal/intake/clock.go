package intake

import "time"

// Now estimates the database's clock. A message from some other subscriber has no database, and gets the process's time.
func (r *Run) Now() time.Time {
	if r == nil {
		return time.Now().UTC()
	}
	return r.feeder.db.Time()
}
