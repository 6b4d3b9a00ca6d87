//go:build brokers

package main

import "testing"

// With this file's build tag, the test runs on Kafka and RocketMQ.
func TestBrokersKeepNoSecretOfAnError(t *testing.T) { TestACardNumberInAnErrorIsKeptNowhere(t) }
