//go:build integration && brokers

package admin_test

import "testing"

// With this file's build tag, these tests run on Kafka and RocketMQ.
func TestBrokersLetSubscriptionsChange(t *testing.T) {
	t.Run("order", TestChangingOrderWithMessagesInFlight)
	t.Run("remove", TestARemovedSubscriptionLeavesPoison)
}
