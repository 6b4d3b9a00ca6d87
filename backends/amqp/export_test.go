package amqp

// Owned lists the queues and exchanges that the backend has made, for tests to delete.
func (b *Backend) Owned() (queues, exchanges []string) {
	for _, r := range b.topology.find(func(r *remembered) bool { return !r.Existing }) {
		queues = append(queues, r.Name, deadLetterName(r.sub.Service), protectedName(r.sub.Service))
		exchanges = append(exchanges, deadLetterName(r.sub.Service))
	}
	b.topology.mu.Lock()
	defer b.topology.mu.Unlock()
	for topic := range b.topology.exchanges {
		if route := b.cfg.route(topic); !route.Existing {
			exchanges = append(exchanges, route.Exchange)
		}
	}
	return queues, exchanges
}
