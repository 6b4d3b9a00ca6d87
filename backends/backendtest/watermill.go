package backendtest

import (
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/tests"
	"github.com/stretchr/testify/assert"
)

// watermillSuite leaves GuaranteedOrder off: a plain subscription runs its messages concurrently.
func watermillSuite(t *testing.T, features Features, open Open) {
	t.Helper()
	inGroup := func(t *testing.T, group string) (message.Publisher, message.Subscriber) {
		t.Helper()
		// The suite closes the two apart, so they are two backends wherever they can be.
		publisher := open(t, group)
		subscriber := publisher
		if features.Durable {
			subscriber = open(t, group)
		}
		t.Cleanup(func() {
			assert.NoError(t, publisher.Close())
			assert.NoError(t, subscriber.Close())
		})
		return publisher, subscriber
	}
	group := unique("group")
	tests.TestPubSub(t, tests.Features{
		ConsumerGroups:        features.Durable,
		Persistent:            features.Durable,
		RequireSingleInstance: !features.Durable,
		ForceShort:            features.Short,
	}, func(t *testing.T) (message.Publisher, message.Subscriber) {
		t.Helper()
		return inGroup(t, group)
	}, inGroup)
}
