package middleware

import (
	"context"

	"github.com/millrace-go/millrace/internal/timing"
)

// degrade sends messages to the outbox first, until a probe finds the transport back.
func (p *ConfirmPublisher) degrade(cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.cfg.Outbox == nil || p.open.Err() != nil || p.degraded.Swap(true) {
		return
	}
	p.cfg.Logger.Warn("the transport is unavailable; direct sends go to the outbox", "error", cause)
	p.probes.Go(func() {
		for timing.Sleep(p.open, p.cfg.Probe) == nil {
			ctx, cancel := context.WithTimeout(p.open, p.cfg.Timeout)
			err := p.backend.Ping(ctx)
			cancel()
			if err == nil {
				p.degraded.Store(false)
				p.cfg.Logger.Info("the transport is back; sending directly again")
				return
			}
		}
	})
}

// Degraded reports whether messages are going to the outbox because the transport is unavailable.
func (p *ConfirmPublisher) Degraded() bool { return p.degraded.Load() }
