package main

import (
	"context"
	"database/sql"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

func TestStatusSaysWhoWaitsForWhichLimit(t *testing.T) {
	b := sqliteBank(t)
	b.Config.Handlers = map[string]router.HandlerConfig{"partner": {PerTenant: router.TenantConfig{Rate: 1.0 / 3600}}}
	r := b.Router()
	b.topic.HandleExternal(r, "partner", func(context.Context, int) error { return nil })
	b.Start(r)
	for i, tenant := range []string{"\x1b[2Jacme", "\x1b[2Jacme", "\x1b[2Jacme", "", ""} {
		b.InTx(func(tx *sql.Tx) error { return b.topic.Publish(t.Context(), r, tx, i, outbox.Tenant(tenant)) })
	}
	b.await("two tenants", func(h admin.HandlerStatus) bool {
		return len(h.Tenants) == 2 && h.Tenants[0].Waiting == 2 && h.Tenants[1].Waiting == 1 && h.Tenants[1].HeldBy != ""
	})

	shown := b.run(0, "status")
	assert.Regexp(t, `per_tenant.rate 1/h\n\nWAITING AT +TENANT +MESSAGES +OLDEST +HELD BY\npartner +\S+acme +2 +\S+ +per_tenant.rate 1/h\npartner +\(none\) +1 `, shown)
	assert.NotContains(t, shown, "\x1b")
	assert.Contains(t, b.run(0, "status --json"), `"held_by": "per_tenant.rate 1/h"`)
}
