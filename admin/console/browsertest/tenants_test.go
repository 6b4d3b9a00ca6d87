//go:build integration

package browsertest_test

import (
	"context"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

func (b browser) seeWhoIsWaiting() {
	b.Config.Handlers = map[string]router.HandlerConfig{"partner": {PerTenant: router.TenantConfig{Rate: 1.0 / 3600}}}
	r, called := b.Router(), router.NewTopic[int]("partner.called")
	called.HandleExternal(r, "partner", func(context.Context, int) error { return nil })
	b.Start(r)
	b.look(1280, "light")
	b.open("")
	b.see("#handler-partner", "per_tenant.rate 1/h")
	require.Equal(b, "null", b.eval(`document.querySelector("#tenants")`))
	long := "<img src=x>" + strings.Repeat("long", 40)
	for tenant, n := range map[string]int{"acme": 4, long: 3, "": 2} {
		for i := range n {
			_, err := called.Send(b.Context(), b.Instance, i, outbox.Tenant(tenant))
			require.NoError(b, err)
		}
	}
	b.until(`[...document.querySelectorAll("#tenants td.n")].map(td => td.textContent).join() === "3,2,1"`)
	b.see("#tenants tbody tr:nth-child(1)", "acme")
	b.see("#tenants tbody tr:nth-child(2)", long)
	b.see("#tenants tbody tr:nth-child(3)", "no tenant")
	b.see("#tenants .badge", "per_tenant.rate 1/h")
	b.checkLooks("tenants")
}
