package admin_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
)

func TestGroupsKeepCodesAndReasonsApart(t *testing.T) {
	t.Parallel()
	s := newShop(t, testenv.NewDatabase(t, "sqlite"), router.TransportConfig{})
	for failure, pattern := range map[string]string{
		"charge 17: gateway returned 402":            "charge #: gateway returned 402",
		"charge 402: status 429":                     "charge #: status 429",
		"gateway: 503":                               "gateway: 503",
		"charge 9 failed 402 Payment Required":       "charge # failed 402 Payment Required",
		"payment 402 has no currency":                "payment # has no currency",
		"cannot book 503":                            "cannot book #",
		"Error 1062: duplicate 'ann'":                `Error 1062: duplicate "…"`,
		"deadlock (SQLSTATE 40P01)":                  "deadlock (SQLSTATE 40P01)",
		"error: 0198c1de-aaaa-7bbb is unknown":       "error: # is unknown",
		`card of "ann" is "card_expired"`:            `card of "…" is "card_expired"`,
		`declined: "insufficient funds"`:             `declined: "insufficient funds"`,
		`body {"id":"ch_17","reason":"fraud"}`:       `body {"id":"…","reason":"fraud"}`,
		`rejected "order-17 of 2026" by "warehouse"`: `rejected "…" by "…"`,
	} {
		s.bury(failure, failure)
		assert.Equal(t, pattern, must(s.Groups(t.Context(), admin.Selection{Filter: poison.Filter{MessageID: failure}}))(t)[0].Pattern)
	}
}

func TestThePoisonFilterForgives(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		s.bury("1", "Order 17: no rate for JPY")
		s.bury("2", "Échec")
		for filter, want := range map[poison.Filter]int{
			{Error: "RATE  for jpy "}:                1,
			{Error: "échec"}:                         1,
			{Error: "Order #: no rate"}:              1,
			{Error: "USD"}:                           0,
			{Error: "\t"}:                            0,
			{Handler: "Books "}:                      2,
			{Handler: " "}:                           0,
			{Handler: "book"}:                        0,
			{Topic: strings.ToUpper(s.topic.Name())}: 2,
		} {
			assert.Len(t, must(s.Poison(t.Context(), admin.Selection{Filter: filter}))(t), want, "%+v", filter)
		}
	})
}
