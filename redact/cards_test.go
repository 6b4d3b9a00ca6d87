package redact_test

import (
	"encoding/json"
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

		"4242424242424242 5555555555554444":           "[card ****4242] [card ****4444]",
		"2027-01-02 4242-4242-4242-4242":              "2027-01-02 [card ****4242]",
		"4002 4242 4242 4242 4242 twice 42":           "[card ****4242] twice 42", // the first four groups pass the check too
		`"\u00224242424242424242"`:                    `"\u0022[card ****4242]"`,
		`["a\"",4242424242424242,"4111111111111111"]`: `["a\"","[card ****4242]","[card ****1111]"]`,
		`{"body":"{\"pan\":4242424242424242}"}`:       `{"body":"{\"pan\":[card ****4242]}"}`,
		`402: {"pan":4242424242424242}`:               `402: {"pan":[card ****4242]}`,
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

func FuzzCardsKeepJSONValid(f *testing.F) {
	for _, seed := range []string{`{"a":[4242424242424242,"4242 4242 4242 4242\\",1e4242424242424242]}`, `"\u4242424242424242"`, "4242-"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		clean := redact.Cards(text)
		if json.Valid([]byte(text)) && strings.ContainsAny(text, `{["`) {
			require.True(t, json.Valid([]byte(clean)), clean)
		}
	})
}
