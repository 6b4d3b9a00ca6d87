// Package stack grows the stack of a new goroutine in one step.
//
// Go copies a stack each time that it must grow, and the cost depends on how many calls are on it.
// Every message starts on a new goroutine, and growing deep inside its chain took a tenth of the process's time.
package stack

// Grow makes room for a chain of middlewares, or for one database call.
func Grow() { reserve[[12 << 10]byte](false) }

// GrowMore makes room for both together.
func GrowMore() { reserve[[20 << 10]byte](false) }

// reserve has a frame of that size. It is never asked to touch it, which would cost time.
//
//go:noinline
func reserve[Frame [12 << 10]byte | [20 << 10]byte](touch bool) {
	if touch {
		var frame Frame
		use(&frame)
	}
}

//go:noinline
func use[Frame [12 << 10]byte | [20 << 10]byte](*Frame) {}
