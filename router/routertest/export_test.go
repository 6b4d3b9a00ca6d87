package routertest

import "time"

// SetPatience shortens the wait for a router that never becomes idle.
func (h *Harness) SetPatience(d time.Duration) { h.patience = d }
