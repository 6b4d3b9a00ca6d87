package tables

import "strings"

// The names of queues are a stored format: a kind, a service, and sometimes a handler, with slashes between them.

// The kinds of queue that hold users' messages.
const (
	KindOutbox   = "outbox"
	KindPrepared = "prepared"
	KindHandler  = "handler"
)

// OutboxQueue names a service's outbox.
func OutboxQueue(service string) string { return KindOutbox + "/" + service }

// PreparedQueue names the queue of a service's undecided messages.
func PreparedQueue(service string) string { return KindPrepared + "/" + service }

// HandlerQueue names a handler's own queue.
func HandlerQueue(service, handler string) string { return KindHandler + "/" + service + "/" + handler }

// CompensationQueue names the queue of a handler's compensations.
func CompensationQueue(service, handler string) string {
	return "compensation/" + service + "/" + handler
}

// AlertQueue names the queue of the alerts that wait for one receiver.
func AlertQueue(service, receiver string) string { return "alerts/" + service + "/" + receiver }

// BusQueue names a subscription's queue in a database that serves as a transport. Ordered and unordered
// subscriptions have different queues, so that the new one can collect before the old one is removed.
func BusQueue(group, name string, ordered bool) string {
	if ordered {
		name += "/ordered"
	}
	return "bus/" + group + "/" + name
}

// SplitQueue returns the parts of a queue's name.
func SplitQueue(name string) (kind, service, handler string) {
	kind, rest, _ := strings.Cut(name, "/")
	service, handler, _ = strings.Cut(rest, "/")
	return kind, service, handler
}
