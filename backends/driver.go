package backends

import (
	"context"
	"log/slog"
	"time"
)

// A Driver is what a [Core] needs to know of one transport. Declare, Send and Consumer are required.
// Each function must be safe for concurrent use, and return soon after its context ends.
type Driver struct {
	// Name names the transport in errors and logs.
	Name string
	// Group is the Service of the subscriptions that [Core.Subscribe] makes.
	Group string
	// Logger reports outages. Default [slog.Default].
	Logger *slog.Logger

	// Declare makes one try to create a subscription. It may exist already.
	Declare func(context.Context, Subscription) error
	// Redeclare makes the later tries: after a failure, or after [Core.Defer]. Default: Declare.
	Redeclare func(context.Context, Subscription) error
	// Send answers each parcel as soon as it can. They are all for one topic.
	Send func(context.Context, []*Parcel)
	// Consumer checks the window's subscription, and returns the function that fills the window.
	Consumer func(*Window) (Session, error)
	// Ping reports whether the transport can take messages now.
	Ping func(context.Context) error
	// Close disconnects. It is called once, after all other calls have returned.
	Close func() error

	// Prefetch and PrefetchBytes are for subscriptions that set none. Defaults 64, and no bound.
	Prefetch, PrefetchBytes int
	// SendTimeout is for a send whose context has no deadline. Default: none.
	SendTimeout time.Duration
	// Atomic says that a batch is one transaction, so Send gets all its topics at once.
	Atomic bool
	// AwaitStart makes [Core.Consume] wait until the first session calls [Window.Started] or ends. If that ends with ErrRefused, so does Consume.
	AwaitStart bool

	mayCover func(pattern, topic string) bool // set if a subscription's topic can stand for other topics
}

// A Session receives until ctx ends or it cannot go on. The core then logs its error, if it has one, and calls it again after a pause.
type Session func(ctx context.Context) error
