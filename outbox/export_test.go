package outbox

// ForgetEmptyIDs lets every caller be warned again.
func ForgetEmptyIDs() { emptyIDWarnings.Clear() }
