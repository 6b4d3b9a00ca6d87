// Package stocktest checks Millrace beside stock watermill-nats: the NATS backend exchanges messages with it, and backends.Wrap makes it safe.
// It is a module of its own, so that users do not inherit watermill-nats.
package stocktest
