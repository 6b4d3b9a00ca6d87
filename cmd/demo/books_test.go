package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// One order is paid, one cancelled, and one cancelled and then refunded.
const balanced = `
INSERT INTO shop_stock VALUES ('d-sku', 999998, 0, 2);
INSERT INTO shop_orders VALUES ('d-1', 'd-sku', 2, 500, '', 'PAID', 'p1'), ('d-2', 'd-sku', 1, 250, '', 'CANCELLED', NULL),
	('d-3', 'd-sku', 1, 250, '', 'CANCELLED', NULL), ('another-day', 'sku', 1, 1, '', 'UNPAID', NULL);
INSERT INTO provider_charges VALUES ('p1', 'd-1', 500), ('p3', 'd-3', 250);
INSERT INTO shop_payments SELECT * FROM provider_charges;
INSERT INTO shop_refunds VALUES ('d-3', 250);
INSERT INTO shop_takings VALUES ('d-1', 500, 'monday');
INSERT INTO shop_shipments VALUES ('d-1', 2);
INSERT INTO shop_coupons VALUES ('d-1', 200);
INSERT INTO provider_texts VALUES ('k1', 'd-1');
`

func TestAuditFindsEveryMissingOrDoubledEffect(t *testing.T) {
	t.Parallel()
	for _, c := range [][2]string{
		{"", ""},
		{"DELETE FROM shop_orders WHERE id = 'd-2'", "the number of orders is 2, and should be 3"},
		{"UPDATE shop_orders SET state = 'UNPAID' WHERE id = 'd-2'", "d-2: it is neither paid nor cancelled"},
		{"DELETE FROM provider_charges WHERE id = 'p1'", "d-1: cents charged is 0"},
		{"DELETE FROM shop_payments WHERE id = 'p1'", "d-1: cents recorded is 0"},
		{"DELETE FROM shop_refunds", "d-3: cents refunded is 0"},
		{"INSERT INTO shop_refunds VALUES ('d-3', 250)", "d-3: cents refunded is 500"},
		{"INSERT INTO shop_refunds VALUES ('d-1', 500)", "d-1: cents refunded is 500"},
		{"UPDATE shop_takings SET settlement = NULL", "d-1: cents paid out is 0"},
		{"INSERT INTO shop_takings VALUES ('d-1', 500, 'tuesday')", "d-1: cents paid out is 1000"},
		{"DELETE FROM shop_shipments", "d-1: units shipped is 0"},
		{"INSERT INTO shop_shipments VALUES ('d-1', 2)", "d-1: units shipped is 4"},
		{"DELETE FROM shop_coupons", "d-1: the number of coupons is 0"},
		{"INSERT INTO shop_coupons VALUES ('d-1', 200)", "d-1: the number of coupons is 2"},
		{"INSERT INTO shop_coupons VALUES ('d-9', 200)", "d-9: the number of coupons is 1"},
		{"DELETE FROM provider_texts", "d-1: the number of texts is 0"},
		{"INSERT INTO provider_texts VALUES ('k2', 'd-1')", "d-1: the number of texts is 2"},
		{"UPDATE shop_stock SET available = available + 1", "stock available is 999999"},
		{"UPDATE shop_stock SET reserved = 1", "stock reserved is 1"},
		{"UPDATE shop_stock SET sold = 4", "stock sold is 4"},
	} {
		damage, want := c[0], c[1]
		_, db := onFile(t)
		_, err := db.Exec(balanced + damage)
		require.NoError(t, err)
		b, err := day{&shop{db: db}, "d-"}.audit(t.Context(), 3)
		require.NoError(t, err)
		if damage == "" {
			require.Empty(t, b.problems)
		}
		require.Contains(t, strings.Join(b.problems, "\n"), want, damage)
	}
}
