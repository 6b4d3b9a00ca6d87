package rocketmq

import (
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) {
	// Watermill's suite leaves its own goroutines behind if a copy comes after it has stopped reading, as it may when a queue moves.
	const merge = "github.com/ThreeDotsLabs/watermill/internal/subscriber.(*multiplier).Subscribe"
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction(merge+".func2"), goleak.IgnoreAnyFunction(merge+".func3"))
}
