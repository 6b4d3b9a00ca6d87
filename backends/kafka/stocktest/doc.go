// Package stocktest checks that the Kafka backend exchanges messages with stock watermill-kafka.
// It is a module of its own, so that users do not inherit sarama.
package stocktest
