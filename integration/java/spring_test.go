//go:build brokers

package java_test

import "testing"

// All subtests share one JVM, because it takes seconds to start.
func TestSpring(t *testing.T) {
	spring := startNeighbour(t)
	for name, test := range map[string]func(*testing.T, *neighbour){
		"amqp/from Spring":      amqpFromSpring,
		"amqp/to Spring":        amqpToSpring,
		"amqp/packed":           amqpPacked,
		"kafka/from Spring":     kafkaFromSpring,
		"kafka/Streams":         kafkaStreams,
		"rocketmq/shared ids":   rocketMQSharedIDs,
		"rocketmq/sharding key": rocketMQShardingKey,
		"rocketmq/compressed":   rocketMQCompressed,
		"rocketmq/from Spring":  rocketMQFromSpring,
		"rocketmq/to Spring":    rocketMQToSpring,
	} {
		t.Run(name, func(t *testing.T) { test(t, spring) })
	}
	for _, kind := range []string{"amqp", "kafka", "rocketmq"} {
		t.Run(kind+"/healing", func(t *testing.T) {
			t.Parallel()
			healingAddsOnlyAHeader(t, spring, kind)
		})
	}
	// This one is last on its topic. A broker goes on checking a half message for some seconds, and stores a copy for each answer.
	t.Run("rocketmq/half messages", func(t *testing.T) { rocketMQHalfMessages(t, spring) })
}
