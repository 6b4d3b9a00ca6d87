//go:build integration

package testenv

func init() { integration = true }
