package router

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/queue"
)

const (
	defaultBatchSize, maxBatchSize = 100, 1000
	defaultBatchWait, maxBatchWait = 20 * time.Millisecond, 3 * time.Second // a stop waits for it, and so does the broker
)

// HandleBatch is [Topic.Handle] for a function that takes many values in one transaction, such as for one bulk insert.
// Each message still takes effect once: duplicates are left out before the call. [Messages] describes the values.
//
// If the function fails, it is called again with parts of the batch, until the messages that fail are alone. Only those use attempts.
// After an outage or [middleware.NotNow], all the messages wait, and then each is tried alone.
// With [Ordered], the values of a key are in order. [HandlerConfig.Batch] says when a batch starts, and the concurrency counts batches.
// A middleware runs around each message, and only that of the last one is around the call.
func (t Topic[T]) HandleBatch(r *Router, name string, fn func(ctx context.Context, tx *sql.Tx, values []T) error, opts ...HandlerOption) {
	h := &handler{name: name, topic: t.name, needsTx: true, batch: true}
	t.add(r, h, fn == nil, opts, gathering(func(ctx context.Context, values []T) error {
		return r.inTx(ctx, h, func(ctx context.Context, tx *sql.Tx) error { return fn(ctx, tx, values) })
	}))
}

// HandleExternalBatch is [Topic.HandleBatch] for effects outside the database. After a crash or a failure, a value can
// come again in another batch: pass its [Info.IdempotencyKey] to whatever the function calls.
func (t Topic[T]) HandleExternalBatch(r *Router, name string, fn func(ctx context.Context, values []T) error, opts ...HandlerOption) {
	t.add(r, &handler{name: name, topic: t.name, external: true, batch: true}, fn == nil, opts, gathering(fn))
}

type (
	valueKey struct{}
	batchKey struct{}
)

func gathering[T any](fn func(context.Context, []T) error) func(context.Context, T) error {
	return func(ctx context.Context, value T) error {
		return queue.Gather(context.WithValue(ctx, valueKey{}, &value), func(all []context.Context) error {
			values := make([]T, len(all))
			for i, own := range all {
				value, _ := own.Value(valueKey{}).(*T)
				values[i] = *value
			}
			// No message is the current one, even in a batch of one. So code that expects one fails in its first test.
			return fn(context.WithValue(envelope.WithCurrent(ctx, nil), batchKey{}, all), values)
		})
	}
}

// Messages describes the values of a batch, in their order. Outside the function of a batch handler it returns nil.
func Messages(ctx context.Context) (infos []Info) {
	all, _ := ctx.Value(batchKey{}).([]context.Context)
	for _, own := range all {
		infos = append(infos, Message(own))
	}
	return infos
}

// checkBatch needs the handler's config.
func (h *handler) checkBatch() error {
	switch {
	case !h.batch && h.cfg.Batch != (BatchConfig{}):
		return errors.New("its config has batch, which is for HandleBatch: remove that, or use GroupCommit")
	case h.batch && h.groupCommit != 0:
		return errors.New("a batch shares its transaction already: remove GroupCommit, and set batch.size")
	case h.cfg.MaxRunning > 0 && h.cfg.Batch.Size > h.cfg.MaxRunning:
		return errors.New("max_running counts messages, so no batch could fill: raise it, or lower batch.size")
	case h.batch && h.deduper != nil:
		return errors.New("a batch needs the SQL inbox: remove DedupWith")
	}
	return nil
}

func (r *Router) batching(h *handler) queue.Batching {
	if !h.batch {
		return queue.Batching{}
	}
	b := queue.Batching{Size: cmp.Or(h.cfg.Batch.Size, defaultBatchSize), Wait: cmp.Or(h.cfg.Batch.Wait, defaultBatchWait), Classify: h.classify}
	b.Size = min(b.Size, cmp.Or(h.cfg.MaxRunning, b.Size))
	if r.db().Frozen() { // a test does not move its clock for this
		b.Wait = min(b.Wait, defaultBatchWait)
	}
	return b
}
