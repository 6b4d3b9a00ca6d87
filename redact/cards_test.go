package redact_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/redact"
)

func ExampleCards() {
	fmt.Println(redact.Cards("card 4242 4242 4242 4242 was declined"))
	fmt.Println(redact.Cards(`{"amount":1250,"pan":5555555555554444}`))
	// Output:
	// card [card ****4242] was declined
	// {"amount":1250,"pan":"[card ****4444]"}
}

func TestCardsAreMasked(t *testing.T) {
	for text, want := range map[string]string{
		"4111111111111111":          "[card ****1111]",
		"4111-1111-1111-1111.":      "[card ****1111].",
		"4222222222222":             "[card ****2222]",
		"amex 3782 822463 10005":    "amex [card ****0005]",
		"diners 3056 930902 5904":   "diners [card ****5904]",
		"2223003122003222":          "[card ****3222]",
		"3566002020360505":          "[card ****0505]",
		"6205 5000 0000 0000 004":   "[card ****0004]",
		"4242 4242 4242 4242 12/29": "[card ****4242] 12/29",
		"order 7 4242424242424242":  "order 7 [card ****4242]",
		"pan4242424242424242x":      "pan[card ****4242]x",
		"%B4242424242424242^DOE":    "%B[card ****4242]^DOE",
		"?q=%224242424242424242%22": "?q=%22[card ****4242]%22",
		"\xff4242424242424242\x00":  "\xff[card ****4242]\x00",

		"card 4242 4242 4242 4241 12/29":                    "card [card ****4241] 12/29", // mistyped
		`{"cardNumber":"7777888899990000"}`:                 `{"cardNumber":"[card ****0000]"}`,
		"save order: 4242424242424242 is blocked":           "save order: [card ****4242] is blocked",
		"invalid 4242424242424242":                          "invalid [card ****4242]",
		"card_id=4242424242424242":                          "card_id=[card ****4242]",
		"account number 4242424242424242":                   "account number [card ****4242]",
		`{"message":"4242424242424242 is blocked"}`:         `{"message":"[card ****4242] is blocked"}`,
		"order 4242 4242 4242 4242":                         "order [card ****4242]",
		"n=4242+4242+4242+4242&m=4242%204242%204242%204242": "n=[card ****4242]&m=[card ****4242]",
		"4242424242424242 5555555555554444":                 "[card ****4242] [card ****4444]",
		"2027-01-02 4242-4242-4242-4242":                    "2027-01-02 [card ****4242]",
		"4002 4242 4242 4242 4242 twice 42":                 "[card ****4242] twice 42", // the first four groups pass the check too
		`"\u00224242424242424242"`:                          `"\u0022[card ****4242]"`,
		`["a\"",4242424242424242,"4111111111111111"]`:       `["a\"","[card ****4242]","[card ****1111]"]`,
		`{"body":"{\"pan\":4242424242424242}"}`:             `{"body":"{\"pan\":[card ****4242]}"}`,
		`402: {"pan":4242424242424242}`:                     `402: {"pan":[card ****4242]}`,
	} {
		assert.Equal(t, want, redact.Cards(text))
		assert.Equal(t, want, redact.Cards(want), "a second pass")
	}
}

func TestOtherNumbersAreLeftAlone(t *testing.T) {
	texts := []string{
		"", "4242424242424241", "424242424242", "42424242424242424242", "0000000000000000",
		"42424242-4242-4242-4242-424242424242", "00-4242424242424242abcdef0123456789-00f067aa0ba902b7-01",
		"0.4242424242424242", "4242424242424242.50", "4 242 424 242 424 242", `[-4242424242424242,4242424242424242e3]`,
	}
	source := rand.NewChaCha8([32]byte{1})
	random := rand.New(source)
	for range 5000 {
		at := time.Unix(1_500_000_000+random.Int64N(500_000_000), random.Int64N(1e9))
		texts = append(texts, uuid.Must(uuid.NewRandomFromReader(source)).String(), fmt.Sprint(at.UnixMilli(), at.UnixMicro(), at.UnixNano()), at.Format("20060102150405"), at.Format(time.DateTime))
	}
	for _, text := range texts {
		require.Equal(t, text, redact.Cards(text))
	}
}

func TestEachNetworksTestCardsAreMasked(t *testing.T) {
	for number := range strings.FieldsSeq(`4012888888881881 4917610000000000003 5105105105105100 2222420000001113 371449635398431 343434343434343
		6011111111111117 6445644564456445 36227206271667 38520000023237 3530111333300000 6200000000000005 8171999927660000 6759649826438453
		6799990100000000019 5019717010103742 5066991111111118 6062828888666688 2200000000000004`) {
		assert.Equal(t, "[card ****"+number[len(number)-4:]+"]", redact.Cards(number))
	}
}

// Promise: Redaction.
func TestOrderNumbersAndIdsStayReadable(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	digits := func(n int) string { return fmt.Sprintf("%019d", random.Uint64N(1e19))[:n] }
	for range 2000 {
		at := time.Unix(1_500_000_000+random.Int64N(400_000_000), random.Int64N(1e9))
		texts := []string{
			fmt.Sprint((250e9+random.Int64N(270e9))<<22 | random.Int64N(1<<22)), // a Snowflake id, 8 to 16 years after its epoch
			fmt.Sprint(at.UnixNano()/100 + 621355968000000000),                  // .NET's ticks
			at.Format("20060102150405") + digits(random.IntN(6)),
			digits(3) + "-" + digits(7) + "-" + digits(7),
			"1Z" + digits(1) + "AA" + digits(11),
		}
		for _, label := range []string{
			"order %s failed", "Order #%s", "order number: %s", "ORD-%s", "INV%s", `{"order_id":"%s"}`, `{"orderNo": %s}`, `{\"id\":%s}`, "{UserID:%s}",
			"GET /orders/%s", "txn_%s", "payment_id=%s", "pspReference=%s", "tracking no %s",
		} {
			texts = append(texts, fmt.Sprintf(label, fmt.Sprint(1+random.IntN(9))+digits(12+random.IntN(7))))
		}
		for _, text := range texts {
			require.Equal(t, text, redact.Cards(text))
		}
	}
}

// With no name before it, only its digits tell an id from a card.
func TestFewNumbersWithoutANameAreMasked(t *testing.T) {
	const tries = 5000
	random := rand.New(rand.NewPCG(1, 2))
	for length, percent := range map[int]float64{13: 2, 14: 1, 15: 1, 16: 6, 17: 0.5, 18: 0.5, 19: 2.5} {
		masked := 0
		for range tries {
			if id := fmt.Sprint(1e18 + random.Uint64N(9e18))[:length]; redact.Cards(id) != id {
				masked++
			}
		}
		assert.Less(t, 100*float64(masked)/tries, percent, "%d digits", length)
		t.Logf("%d digits: %.1f%%", length, 100*float64(masked)/tries)
	}
}
