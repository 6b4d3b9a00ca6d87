package middleware

// Waiting counts the messages that wait to share a transaction.
func (in *Inbox) Waiting() int {
	in.group.mu.Lock()
	defer in.group.mu.Unlock()
	return len(in.group.waiting)
}
