package routertest

import "time"

// SetPatience shortens the wait for a router that never becomes idle.
func (h *Harness) SetPatience(d time.Duration) { h.patience = d }

// SetLongestSleep shortens the virtual wait for a handler that never returns.
func (h *Harness) SetLongestSleep(d time.Duration) { h.longestSleep = d }
