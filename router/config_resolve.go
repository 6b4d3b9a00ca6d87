package router

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/timing"
	"github.com/millrace-go/millrace/internal/yamlconf"
)

const (
	minRate    = Rate(1.0 / (24 * 3600))
	maxRate    = Rate(1e6)
	day        = 24 * time.Hour
	minLease   = 100 * time.Millisecond
	maxWorkers = 10_000
	maxStored  = 1_000_000      // they must be counted well within a statement's timeout
	maxHeld    = math.MaxUint16 // AMQP counts prefetch in 16 bits
	maxPayload = Bytes(1 << 30) // a value's limit in all three databases
)

var defaultRetry = RetryConfig{
	Attempts: queue.DefaultRetryAttempts, Initial: queue.DefaultRetryInitial, Factor: queue.DefaultRetryFactor, Max: queue.DefaultRetryMax, Later: queue.DefaultRetryLater(),
}

var defaultBreaker = BreakerConfig{Failures: 10, Probe: 5 * time.Second}

// resolve validates c and returns a copy with its defaults filled in and the keys of the unused transport kinds cleared.
func (c Config) resolve() (Config, error) {
	var check configCheck
	c = check.config(c)
	var errs []error
	for _, problem := range check.problems {
		errs = append(errs, fmt.Errorf("config: %s: %s", problem.Key, problem.Text))
	}
	if len(errs) > 0 {
		return Config{}, errors.Join(errs...)
	}
	return c, nil
}

// handler returns the settings of any handler, configured or not. c must be resolved.
func (c Config) handler(name string) HandlerConfig {
	return new(configCheck).handler(c, name)
}

func (k *configCheck) config(c Config) Config {
	k.name("service", "service", c.Service)
	k.driver("database.driver", c.Database.Driver)
	if err := sqldb.CheckSchema(sqldb.Dialect(c.Database.Driver), c.Database.Schema); err != nil {
		k.fail("database.schema", "%s", err)
	}
	positive(k, "database.max_handler_connections", &c.Database.MaxHandlerConnections, 0)
	k.choice("database.notify", &c.Database.Notify, notifyModes)
	c.Transport = k.transport(c.Transport)
	c.Retry = k.retry("retry", c.Retry, defaultRetry)

	positive(k, "outbox.batch_bytes", &c.Outbox.BatchBytes, queue.DefaultForwardBatchBytes)
	positive(k, "outbox.unroutable_for", &c.Outbox.UnroutableFor, queue.DefaultUnroutableFor)
	positive(k, "outbox.probe", &c.Outbox.Probe, queue.DefaultDegradedProbe)

	positive(k, "prepared.first_check", &c.Prepared.FirstCheck, queue.DefaultFirstCheck)
	positive(k, "prepared.interval", &c.Prepared.Interval, queue.DefaultCheckInterval)
	positive(k, "prepared.checks", &c.Prepared.Checks, queue.DefaultChecks)
	k.count("prepared.concurrency", &c.Prepared.Concurrency, queue.DefaultConcurrency, maxWorkers)

	positive(k, "retention.inbox", &c.Retention.Inbox, tables.DefaultKeepInbox)
	positive(k, "retention.history", &c.Retention.History, min(tables.DefaultKeepHistory, c.Retention.Inbox/2))
	positive(k, "retention.resolved", &c.Retention.Resolved, tables.DefaultKeepResolved)
	k.require(c.Retention.History < c.Retention.Inbox, "retention.history",
		"must be shorter than retention.inbox (%s), or a resent message could take effect twice", yamlconf.FormatDuration(c.Retention.Inbox))

	if c.Redis.URL != "" {
		k.serverURL("redis.url", c.Redis.URL, "redis")
	}
	k.choice("redis.mode", &c.Redis.Mode, redisModes)
	positive(k, "redis.ttl", &c.Redis.TTL, min(tables.DefaultKeepInRedis, c.Retention.Inbox))
	k.require(c.Redis.TTL <= c.Retention.Inbox, "redis.ttl", "must be at most retention.inbox (%s), which it caches", yamlconf.FormatDuration(c.Retention.Inbox))

	k.require(!c.Reconcile.Resend || c.Reconcile.Every != 0, "reconcile.every", "is required with reconcile.resend: say how often to search, such as 5m")
	positive(k, "reconcile.every", &c.Reconcile.Every, 0)
	positive(k, "reconcile.after", &c.Reconcile.After, tables.DefaultReconcileAfter)
	k.require(c.Reconcile.Every == 0 || c.Reconcile.After < c.Retention.History, "reconcile.after",
		"must be shorter than retention.history (%s), or messages are forgotten before they count as missing", yamlconf.FormatDuration(c.Retention.History))

	if c.Alerts.Webhook != "" {
		k.url("alerts.webhook", c.Alerts.Webhook, "http")
	}
	k.choice("alerts.format", &c.Alerts.Format, alertFormats)
	positive(k, "alerts.lag", &c.Alerts.Lag, tables.DefaultAlertLag)

	c.Encryption = k.encryption(c.Encryption, c.Topics)
	k.choice("redact.errors", &c.Redact.Errors, redactors)
	k.choice("redact.display", &c.Redact.Display, redactors)

	positive(k, "limits.payload", &c.Limits.Payload, envelope.DefaultMaxPayload)
	k.require(c.Limits.Payload <= maxPayload, "limits.payload", "must be at most 1GiB")
	positive(k, "lease", &c.Lease, timing.DefaultLease)
	k.require(c.Lease >= minLease, "lease", "is too short to be renewed in time: use %s or more", minLease)
	positive(k, "drain", &c.Drain, 30*time.Second)

	c.Topics = k.topics(c)
	c.Handlers = maps.Clone(c.Handlers)
	for _, name := range slices.Sorted(maps.Keys(c.Handlers)) {
		k.name(yamlconf.Join("handlers", name), "handler", name)
		c.Handlers[name] = k.handler(c, name)
	}
	k.distinctQueues(c.Handlers)
	return c
}

func (k *configCheck) handler(c Config, name string) HandlerConfig {
	h, key := c.Handlers[name], yamlconf.Join("handlers", name)
	k.count(key+".concurrency", &h.Concurrency, queue.DefaultConcurrency, maxWorkers)
	positive(k, key+".timeout", &h.Timeout, queue.DefaultTimeout)
	k.count(key+".prefetch", &h.Prefetch, 0, maxHeld)
	positive(k, key+".prefetch_bytes", &h.PrefetchBytes, envelope.DefaultPrefetchBytes)
	k.count(key+".max_stored", &h.MaxStored, queue.DefaultMaxStored, maxStored)
	positive(k, key+".backfill", &h.Backfill, 0)
	k.require(h.Backfill <= c.Retention.History, key+".backfill",
		"must be at most retention.history (%s), because older messages are not kept", yamlconf.FormatDuration(c.Retention.History))
	h.Retry = k.retry(key+".retry", h.Retry, c.Retry)
	h.Queue = k.queue(key+".queue", h.Queue, c.Transport)
	h.Group = k.group(key+".group", h.Group, c.Transport)
	k.rate(key+".rate", h.Rate)
	k.rate(key+".per_tenant.rate", h.PerTenant.Rate)
	positive(k, key+".max_running", &h.MaxRunning, 0)
	positive(k, key+".per_tenant.max_running", &h.PerTenant.MaxRunning, 0)
	k.count(key+".batch.size", &h.Batch.Size, 0, maxBatchSize)
	positive(k, key+".batch.wait", &h.Batch.Wait, 0)
	k.require(h.Batch.Wait <= maxBatchWait, key+".batch.wait", "must be at most %s, because its messages wait in memory", maxBatchWait)
	var breaker BreakerConfig // off, unless a field is set
	if h.Breaker != breaker {
		breaker = defaultBreaker
	}
	positive(k, key+".breaker.failures", &h.Breaker.Failures, breaker.Failures)
	positive(k, key+".breaker.probe", &h.Breaker.Probe, breaker.Probe)
	return h
}

func (k *configCheck) rate(key string, rate Rate) {
	positive(k, key, &rate, 0)
	k.require(rate == 0 || rate >= minRate && rate <= maxRate, key, "must be between one a day and 1000000/s")
}

// retry fills r from base. If r sets only one of Initial and Max, the other is adjusted so that Initial is not the longer.
func (k *configCheck) retry(key string, r, base RetryConfig) RetryConfig {
	positive(k, key+".attempts", &r.Attempts, base.Attempts)
	positive(k, key+".max", &r.Max, max(base.Max, r.Initial))
	positive(k, key+".initial", &r.Initial, min(base.Initial, r.Max))
	if r.Max < r.Initial {
		k.fail(key+".max", "is shorter than %s.initial: raise it, or lower that", key)
	}
	if r.Factor != 0 && (!(r.Factor >= 1) || math.IsInf(r.Factor, 0)) {
		k.fail(key+".factor", "must be a number of 1 or more; 1 keeps the pause constant")
		r.Factor = base.Factor
	}
	positive(k, key+".factor", &r.Factor, base.Factor)
	for i, pause := range r.Later {
		k.require(pause >= 0, yamlconf.Index(key+".later", i), "must not be negative")
	}
	if r.Later == nil {
		r.Later = base.Later
	}
	r.Later = slices.Clone(r.Later)
	return r
}
