package router

import (
	"database/sql"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/middleware"
)

// A HandlerOption decides how a handler behaves. Tuning is in [HandlerConfig].
type HandlerOption func(*handler)

// Ordered runs the messages of one key one at a time, in the order of their commits, across all
// instances. Other keys run in parallel. A poison message holds its key until it is replayed or discarded.
//
// The order holds within one handler. Two handlers do not wait for each other, even on one topic. To keep
// several types of event in one order, put them in a [Stream].
//
// A message with no key has no place in any order, so it is poison: see [AllowKeyless].
func Ordered() HandlerOption { return func(h *handler) { h.ordered = true } }

// AllowKeyless lets an [Ordered] handler take messages with no key as well. Those run in any order.
func AllowKeyless() HandlerOption { return func(h *handler) { h.allowKeyless = true } }

// CopiesMayDiffer is [Topic.CopiesMayDiffer] for a raw handler, or that of a stream.
func CopiesMayDiffer() HandlerOption { return func(h *handler) { h.copiesDiffer = true } }

// SkipPoison lets an [Ordered] handler go on with a key's later messages when one becomes poison.
func SkipPoison() HandlerOption { return func(h *handler) { h.skipPoison = true } }

// Tags makes the handler take only messages with one of these tags, which are spelled like names.
func Tags(tags ...string) HandlerOption {
	return func(h *handler) { h.tags = append(h.tags, tags...) }
}

// GroupCommit runs up to n waiting messages in one transaction, with one write to the inbox. It never
// waits to fill a batch. If one message fails, the batch rolls back and the others run again, at no cost
// in attempts. n is at most 1000.
//
// The handler's concurrency then counts transactions. A message that has failed before runs alone.
// If the handler commits or rolls back, that message is poison, and there are no more batches until a restart.
func GroupCommit(n int) HandlerOption { return func(h *handler) { h.groupCommit = n } }

// Isolation sets the level of the handler's transaction. Default: READ COMMITTED.
func Isolation(level sql.IsolationLevel) HandlerOption {
	return func(h *handler) { h.isolation = level }
}

// External gives a raw handler no transaction, as [Topic.HandleExternal] does.
func External() HandlerOption { return func(h *handler) { h.external = true } }

// PublishTo names the topic of the messages that a raw handler returns.
func PublishTo(topic string) HandlerOption { return func(h *handler) { h.publishTo = topic } }

// DeriveID gives an id to messages from a producer that sets none, which are poison otherwise.
// It must give every copy of a message the same one. It also replaces the stand-in that a backend gives
// to a message with no id that can be trusted: see docs/services.md.
func DeriveID(derive func(*message.Message) (string, error)) HandlerOption {
	return func(h *handler) { h.deriveID = derive }
}

// PreferID deduplicates by the id that find returns, such as one from the payload, even if the message
// has an id of its own. Use it only for a producer that gives each copy of an event a new message id, and [DeriveID] otherwise.
// Adding it changes the ids, so a copy of a message that was handled before takes effect again.
// If find returns "", the message keeps its id. If find fails, the message is poison, unless the error is a [middleware.Outage].
//
// The message that find gets has no id, and find must not change it. The replaced id stays in the
// metadata as millrace_replaced_id. Reconciling skips the handler, because its inbox has other ids than the history.
func PreferID(find func(*message.Message) (string, error)) HandlerOption {
	return func(h *handler) { h.preferID = find }
}

// Classify lets a function wrap each of the handler's errors in [middleware.Permanent],
// [middleware.RetryAfter], [middleware.Later], [middleware.NotNow] or [middleware.Outage].
func Classify(classify func(error) error) HandlerOption {
	return func(h *handler) { h.classify = classify }
}

// DedupWith replaces the SQL inbox, for example by Redis alone. Effects then happen at least once.
func DedupWith(deduper middleware.Deduper) HandlerOption {
	return func(h *handler) { h.deduper = deduper }
}

// PoisonTo sends the handler's failed messages to a sink, such as [middleware.PoisonTopic], instead of the poison store.
// Reconciling cannot see that sink, so it reports those messages as missing.
func PoisonTo(sink middleware.PoisonSink) HandlerOption { return func(h *handler) { h.sink = sink } }

// Use adds middlewares inside the handler's chain, where they run for each attempt and in its transaction.
func Use(middlewares ...message.HandlerMiddleware) HandlerOption {
	return func(h *handler) { h.middlewares = append(h.middlewares, middlewares...) }
}

// ReplaceChain lets a function choose the handler's middlewares, outermost first, from Millrace's
// and its own. A promise holds only as long as its middleware stays, in the usual order.
func ReplaceChain(choose func(Chain) []message.HandlerMiddleware) HandlerOption {
	return func(h *handler) { h.replace = choose }
}
