// Package instance holds what the parts of one process share around a database: the connection,
// the poller, the heartbeat, the handlers' share of the pool, and the lock that lets one suspect run at a time.
package instance

import (
	"context"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/singleflight"

	"github.com/millrace-go/millrace/internal/catalog"
	"github.com/millrace-go/millrace/internal/seal"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/timing"
)

// Instance is the inside of a store.Store.
type Instance struct {
	*sqldb.DB
	// Connections bounds the transactions of handlers.
	Connections *Permits
	// Suspects is locked while a message runs that may have killed a process.
	Suspects timing.Lock
	// Sealer is here so that every way to publish finds it. It has no keys until a router gives it some.
	Sealer *seal.Sealer
	// Catalog has what was registered on the router.
	Catalog catalog.Catalog
	// Consumers has the process's consumers as its keys. It belongs to package queue.
	Consumers sync.Map

	version    string // replaces the one from the program's build information
	poller     poller
	heartbeats heartbeats
	waiters    waiters
	hinter     atomic.Pointer[hinter] // nil unless hints are on
	location   atomic.Pointer[string] // see [tables.Migrations.Location]
	locating   singleflight.Group
}

// Handle is the underlying type of store.Store. It has no exported field or method, so users see none.
type Handle struct{ instance *Instance }

// New returns the handle of a new instance, whose handlers may have that many transactions open.
func New(ctx context.Context, db *sqldb.DB, handlerConnections int, version string) (Handle, error) {
	in := &Instance{DB: db, version: version, Connections: NewPermits(handlerConnections), Sealer: seal.New(sealedTopics{db}, db.Log())}
	db.OnWake = in.Wake
	return Handle{in}, in.locate(ctx, false)
}

// Of returns the instance of a store.Store, or nil for nil.
func Of[Store ~struct{ instance *Instance }](st *Store) *Instance {
	if st == nil {
		return nil
	}
	return Handle(*st).instance
}
