//go:build brokers

package testenv

func init() { brokers = true }
