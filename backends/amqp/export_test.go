package amqp

// Owned lists the queues and exchanges that the backend has made, for tests to delete.
func (b *Backend) Owned() (queues, exchanges []string) {
	for _, r := range b.find(func(r *remembered) bool { return !r.Existing }) {
		queues = append(queues, r.Name, deadLetterName(r.sub.Service), protectedName(r.sub.Service))
		exchanges = append(exchanges, deadLetterName(r.sub.Service))
		if !r.route.Existing {
			exchanges = append(exchanges, r.route.Exchange)
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for topic := range b.exchanges {
		if route := b.cfg.route(topic); !route.Existing {
			exchanges = append(exchanges, route.Exchange)
		}
	}
	return queues, exchanges
}
