// Package peertest checks Millrace's RocketMQ protocol code against the official Go client.
// It is a module of its own, so that users do not inherit that client.
package peertest
