package main

import (
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/seal"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/store"
)

// useKeys reads a key only when a command needs it. A router would refuse to start without one, and most operators have none.
func (c *cli) useKeys(st *store.Store, cfg router.EncryptionConfig) {
	sealer := instance.Of(st).Sealer
	sealer.Configure("", cfg.Topics, seal.Environment{CurrentID: cfg.CurrentKey, Variables: cfg.KeyVariables})
	c.opened = append(c.opened, sealer)
}
