package amqp

// RabbitMQ bounds a consumer's unacknowledged messages only by their number. So a consumer that also
// has a bound in bytes chooses that number, its window, from the sizes of the messages that it sees.
const (
	// assumedSize is what an unordered consumer expects before its first message: the default largest payload.
	assumedSize = 4 << 20
	// After the first change, a window grows only when this many messages in a row would have allowed it.
	growAfter = 100
)

type prefetchWindow struct {
	size              int
	maxSize, maxBytes int
	// The sample of messages that decides whether the window grows.
	wanted, seen, largest int
}

// newWindow starts an ordered consumer at full size, because changing its window means reconnecting.
func newWindow(prefetch, maxBytes int, ordered bool) *prefetchWindow {
	w := &prefetchWindow{size: prefetch, maxSize: prefetch, maxBytes: maxBytes}
	if maxBytes > 0 && !ordered {
		w.size = w.fits(assumedSize)
	}
	w.wanted = w.size
	return w
}

func (w *prefetchWindow) fits(messageSize int) int {
	return min(max(1, w.maxBytes/max(1, messageSize)), w.maxSize)
}

// note takes the size of a delivery, and of all those that are held with it. It reports whether the window has changed.
func (w *prefetchWindow) note(size, heldBytes int) (changed bool) {
	if w.maxBytes <= 0 {
		return false
	}
	w.seen, w.largest = w.seen+1, max(w.largest, size)
	fits := w.fits(w.largest)
	tooLarge := heldBytes > w.maxBytes && fits < w.size
	if !tooLarge && w.seen < w.wanted {
		return false
	}
	if changed = tooLarge || fits > w.size && fits >= min(2*w.size, w.maxSize); changed {
		w.size = fits
	}
	w.wanted, w.seen, w.largest = growAfter, 0, 0
	return changed
}
