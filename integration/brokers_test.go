//go:build integration && brokers

package integration_test

import "testing"

// With this file's build tag, the demo runs on Kafka and RocketMQ.
func TestBrokersRunTheDemo(t *testing.T) { TestDemoBalances(t) }
