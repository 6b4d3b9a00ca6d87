// Package router is Millrace's front door. It wires typed topics, the outbox, a transport and the
// middleware chain onto a Watermill router, so that a message published in a database transaction
// takes effect once in every handler, or waits where an operator can see and replay it.
//
// Declare a topic with [NewTopic], make a [Router] with [New], register handlers with
// [Topic.Handle], and call [Router.Run]. What decides correctness is an option in code; the
// transport and all tuning are in [Config].
//
// # Publishing
//
// Publish with [Topic.Publish], in the transaction that makes the change. The other ways are for when that cannot be done:
//
//   - There is no transaction: [Topic.Send].
//   - The work is in another system: [Topic.PrepareAndRun].
//   - Thousands of messages should share one statement: [Topic.Message], and Add of [Router.Outbox].
//   - Watermill code needs a publisher: [Router.Outbox].
//
// # Choosing a transport
//
// Name it in [TransportConfig]. Every broker but RabbitMQ must also be linked into the program, with [WithTransports].
//
// # Effects outside the database
//
// Use [Topic.HandleExternal], and pass [Info.IdempotencyKey] from [Message] to the API that you call.
// If a producer gives its messages no id, add [DeriveID].
package router

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/redis/go-redis/v9"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/cron"
	"github.com/millrace-go/millrace/internal/heal"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/mask"
	"github.com/millrace-go/millrace/internal/metrics"
	"github.com/millrace-go/millrace/internal/tracing"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/redact"
	"github.com/millrace-go/millrace/store"
)

// Router publishes and handles one service's messages. Its methods are safe for concurrent use.
type Router struct {
	cfg       Config
	written   Config // with the keys of other transports, and without defaults
	log       *slog.Logger
	store     *store.Store
	outbox    *outbox.Outbox
	poison    *poison.Store
	backend   backends.Backend
	transport string
	linked    []backends.Transport
	direct    *middleware.ConfirmPublisher
	recorder  *recorder
	numbers   *heal.Log
	healer    *heal.Healer
	redis     redis.UniversalClient
	admin     *admin.Admin
	alertHook func(context.Context, admin.Alert) error
	metrics   *metrics.Set
	keys      Keys
	sealed    []string // from WithSealed
	redact    *redact.Hooks
	notifier  instance.Notifier

	cannotHeal     error // the database's user may not
	programVersion string
	tracerProvider trace.TracerProvider
	tracing        *tracing.Tracer

	lines          []*mask.Line
	topicNotes     map[string]*rate.Sometimes // see noteTopics
	strayPoisonLog *mask.Line                 // for handlers that run in another process

	draining, closed atomic.Bool

	loops   []func(context.Context) // what Run keeps going beside the handlers
	closers []func() error
	close   func() error
	running chan struct{}

	mu              sync.Mutex
	started         bool
	handlers        []*handler
	schedules       []*cron.Runner
	schedulesBeside map[string][]string // has each schedule, with the names from its BesideSchedule
	middlewares     []message.HandlerMiddleware
	checkers        map[string]eventCheckers
	mistakes        []error // made while registering
	// unsealedEvents has the registered topics that the code does not seal, with their events.
	unsealedEvents map[string][]string
}

// An Option adjusts [New].
type Option func(*Router)

// WithLogger sets the logger. Default: [slog.Default].
func WithLogger(log *slog.Logger) Option { return func(r *Router) { r.log = log } }

// WithBackend replaces the configured transport by one that the config cannot name, such as one from [backends.Wrap].
// The router closes it. For Millrace's own brokers use [WithTransports], so that the millrace command can reach them too.
func WithBackend(backend backends.Backend) Option { return func(r *Router) { r.backend = backend } }

// WithAlertHook has hook told when an incident begins and when it is over, as the configured webhook
// is. One instance is told, so give all the same hook. If it fails, it is called again later.
func WithAlertHook(hook func(context.Context, admin.Alert) error) Option {
	return func(r *Router) { r.alertHook = hook }
}

// WithProgramVersion sets the version that operators see for this instance.
// Default: the version or the commit that the go command recorded in the program.
func WithProgramVersion(version string) Option {
	return func(r *Router) { r.programVersion = version }
}

// New returns a router on the application's database, whose pool size should be set already.
// It migrates the database, and needs no broker yet. A process that only publishes need not call
// [Router.Run], as long as some process of the service does.
func New(ctx context.Context, cfg Config, db *sql.DB, opts ...Option) (*Router, error) {
	written := cfg
	cfg, err := cfg.resolve()
	if err != nil {
		return nil, err
	}
	r := &Router{cfg: cfg, written: written, running: make(chan struct{}), checkers: map[string]eventCheckers{}, unsealedEvents: map[string][]string{}, schedulesBeside: map[string][]string{}, metrics: metrics.New(cfg.Service), redact: cfg.Redact.Hooks()}
	r.topicNotes = map[string]*rate.Sometimes{}
	for name := range written.Topics {
		r.topicNotes[name] = &rate.Sometimes{Interval: noteEvery}
	}
	for _, opt := range opts {
		opt(r)
	}
	r.log = cmp.Or(r.log, slog.Default()).With("service", cfg.Service)
	r.close = sync.OnceValue(func() (err error) {
		r.closed.Store(true)
		for _, closer := range slices.Backward(r.closers) {
			err = errors.Join(err, closer())
		}
		return err
	})
	if err := r.open(ctx, db); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func (r *Router) open(ctx context.Context, db *sql.DB) (err error) {
	cfg := r.cfg
	r.store, err = store.New(ctx, db, store.Config{
		Driver: cfg.Database.Driver, Schema: cfg.Database.Schema, SkipMigrations: cfg.Database.SkipMigrations, MaxHandlerConnections: cfg.Database.MaxHandlerConnections,
		ProgramVersion: r.programVersion, Redact: r.redact, Logger: r.log,
	})
	if err != nil {
		return err
	}
	r.log = r.db().Log() // which applies the redaction hook
	r.strayPoisonLog = r.newLine(r.log, slog.LevelError, poisonText)
	r.closers = append(r.closers, r.db().KeepOpen())
	if err := r.openSealer(ctx); err != nil {
		return err
	}
	if err := r.openHints(ctx, db); err != nil {
		return err
	}
	if r.poison, err = poison.New(r.store, cfg.Service); err != nil {
		return err
	}
	if r.outbox, err = outbox.New(ctx, r.store, outbox.Config{Service: cfg.Service, MaxPayload: int(cfg.Limits.Payload), FirstCheck: cfg.Prepared.FirstCheck}); err != nil {
		return err
	}
	if err := r.openTransport(ctx); err != nil {
		return fmt.Errorf("transport: %w", err)
	}
	if err := r.openHealer(ctx); err != nil {
		return err
	}
	r.tracing = tracing.New(r.tracerProvider, backends.TraitsOf(r.backend).System, r.db().Redact)
	r.recorder = r.newRecorder(ctx)
	if r.direct, err = middleware.NewConfirmPublisher(r.recorder, middleware.ConfirmPublisherConfig{Outbox: r.outbox, Probe: cfg.Outbox.Probe, Logger: r.log}); err != nil {
		return err
	}
	r.closers = append(r.closers, r.direct.Close) // and with it the backend
	if r.admin, err = admin.New(ctx, r.store, admin.Config{
		Service: cfg.Service, Backend: r.backend, Transport: r.transport, MaxPayload: int(cfg.Limits.Payload), KeepInbox: cfg.Retention.Inbox, AlertLag: cfg.Alerts.Lag,
		Topics: slices.Sorted(maps.Keys(r.written.Topics)), Handlers: slices.Sorted(maps.Keys(cfg.Handlers)),
	}); err != nil {
		return err
	}
	r.planLoops()
	return r.openRedis()
}

// newLine returns a log line that is summarised when it comes often. Run writes the last summary.
func (r *Router) newLine(log *slog.Logger, level slog.Level, text string) *mask.Line {
	line := mask.NewLine(log, level, text)
	r.lines = append(r.lines, line)
	return line
}

func (r *Router) db() *instance.Instance { return instance.Of(r.store) }

// Store returns the database handle, for building Millrace's other parts on.
func (r *Router) Store() *store.Store { return r.store }

// Outbox returns the service's outbox, which is also a Watermill publisher.
func (r *Router) Outbox() *outbox.Outbox { return r.outbox }

// Poison returns the service's poison store.
func (r *Router) Poison() *poison.Store { return r.poison }

// Admin returns the operator's view of the service. It works whether or not the router runs.
func (r *Router) Admin() *admin.Admin { return r.admin }

// Degraded reports whether [Topic.Send] is writing to the outbox because the transport is unavailable.
func (r *Router) Degraded() bool { return r.direct.Degraded() }

// Running is closed once [Router.Run] has registered the subscriptions. It stays open if Run fails first.
func (r *Router) Running() <-chan struct{} { return r.running }

// Close releases the router's connections, and leaves the application's database open.
// [Router.Run] calls it on its way out, so only a process that never runs the router needs to.
func (r *Router) Close() error { return r.close() }

// Declare is for a package that builds on the router, as package saga does. It calls change now, and [Router.Run]
// reports its error with the other mistakes in registration. Change must not call the router. After Run, Declare panics.
func (r *Router) Declare(what string, change func() error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.started {
		panic("millrace: " + what + " was registered after Run: register everything first")
	}
	if err := change(); err != nil {
		r.mistakes = append(r.mistakes, fmt.Errorf("%s: %w", what, err))
	}
}
