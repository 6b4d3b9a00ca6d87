package codec_test

import (
	"encoding/json"
	"errors"
	"math/big"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/codec"
)

type order struct {
	ID    string `json:"order_id"`
	Cents int64  `json:"cents"`
}

type patch struct {
	ID    *string `json:"order_id"`
	Cents int64   `json:"amount_cents,omitempty"`
	Count int     `json:"count,omitzero"`
}

type cart struct {
	Main  order            `json:"main"`
	Lines []order          `json:"lines"`
	ByKey map[string]order `json:"by_key"`
	Gift  *order           `json:"gift"`
}

type box[T any] struct{ V T }

func reads[T any](t *testing.T, payload string, want T) {
	t.Helper()
	got, err := codec.Unmarshal[T]([]byte(payload))
	if assert.NoError(t, err, payload) {
		assert.Equal(t, want, got, payload)
	}
}

func refuses[T any](t *testing.T, payload, want string) {
	t.Helper()
	got, err := codec.Unmarshal[T]([]byte(payload))
	assert.ErrorContains(t, err, want, payload)
	assert.Zero(t, got, payload)
}

func TestExtraFieldsOrMissingOnesAloneAreFine(t *testing.T) {
	reads(t, `{"order_id":"a","cents":7,"coupon":{"x":["}",1]}}`, order{"a", 7})
	reads(t, `{"order_id":"a"}`, order{ID: "a"})
	reads(t, `{"order_id":null,"cents":7}`, order{Cents: 7})
	reads(t, "\uFEFF {\r\n\t\"CENTS\" : 7 , \"order\\u005fid\":\"a\" }\n", order{"a", 7})
	reads(t, `{"main":{"cents":1},"lines":null,"by_key":null,"gift":null}`, cart{Main: order{Cents: 1}})
	reads(t, `{"anything":1}`, struct{}{})
}

func TestAPayloadOfAnotherShapeIsRefused(t *testing.T) {
	refuses[order](t, `{"order_id":"a","amount_cents":700}`, `the payload lacks "cents", and has the unknown "amount_cents": make the type`)
	refuses[order](t, `{"orderId":"a","cents":700}`, `lacks "order_id", and has the unknown "orderId"`)
	refuses[order](t, `{"schema":{},"payload":{"order_id":"a","cents":700}}`, `lacks "order_id", "cents", and has the unknown "schema", "payload"`)
	refuses[order](t, `{}`, `lacks "order_id", "cents", and has no other field`)
	refuses[*order](t, `{}`, "make it a pointer or tag it omitzero")
	refuses[order](t, `[]`, "the payload is an array, which does not fit codec_test.order")
	refuses[order](t, `{"cents":"7"}`, `the field "cents" is a string, which does not fit int64`)
	refuses[order](t, `{"cents":7}{}`, "is not valid JSON at byte 12")
	refuses[order](t, ``, "is not valid JSON")

	refuses[cart](t, `{"main":{}}`, `lacks "main.order_id", "main.cents"`)
	refuses[cart](t, `{"gift":{}}`, `lacks "gift.order_id"`)
	refuses[cart](t, `{"lines":[{"cents":1},{"order_id":"a","sum":1}]}`, `lacks "lines[1].cents", and has the unknown "lines[1].sum"`)
	refuses[cart](t, `{"by_key":{"k":{"cents":null}}}`, `the field "by_key[key].cents" is null`)
}

func TestOptionalFields(t *testing.T) {
	reads(t, `{}`, patch{})
	reads(t, `{"phone":"1"}`, patch{})
	reads(t, `{"order_id":null,"amount_cents":null,"count":null}`, patch{})
	reads(t, `{"count":1,"previous":{"amount_cents":5}}`, patch{Count: 1})
	refuses[patch](t, `{"count":1,"amountCents":700}`, `lacks "amount_cents", and has the unknown "amountCents"`)
	refuses[patch](t, `{"schema":1,"payload":{"amount_cents":700}}`, `lacks "amount_cents", and has the unknown "payload"`)

	type Base struct{ Tenant string }
	type embeds struct {
		*Base
		order
	}
	reads(t, `{"order_id":"a","cents":7,"new":1}`, embeds{order: order{"a", 7}})
	reads(t, `{"Tenant":"t"}`, embeds{Base: &Base{"t"}})
	refuses[embeds](t, `{"order_id":"a","new":1}`, `lacks "cents",`)
}

// maybe has a null of its own.
type maybe struct{ n *int }

func (m maybe) MarshalJSON() ([]byte, error)     { return json.Marshal(m.n) }
func (m *maybe) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &m.n) }

func TestNullNeverBecomesAZero(t *testing.T) {
	const null, want = `{"V":null}`, `the field "V" is null, which would become a zero`
	refuses[box[int]](t, null, want)
	refuses[box[float64]](t, null, want)
	refuses[box[bool]](t, null, want)
	refuses[box[order]](t, null, want)
	refuses[box[[1]int]](t, null, want)
	refuses[box[time.Time]](t, null, want)
	refuses[box[big.Int]](t, null, want)
	refuses[box[netip.Addr]](t, null, want)
	refuses[box[json.Number]](t, null, want)
	refuses[[]int](t, `[1,null]`, `"[1]" is null`)
	refuses[map[string]int](t, `{"a":null}`, `"[key]" is null`)
	refuses[string](t, `null`, "the payload is null")
	reads(t, null, box[maybe]{})
	reads(t, null, box[any]{})
	reads(t, `["a",null]`, []string{"a", ""})
}

func TestTextIsNeverRepaired(t *testing.T) {
	refuses[order](t, "{\"order_id\":\"M\xfcller\"}", "the payload is not UTF-8, from byte 14 on")
	refuses[order](t, "\xff\xfe{\x00}\x00", "is not UTF-8")
	for _, half := range []string{`"\ud83d"`, `"\ude00\ud83d"`, `"\ud83dx"`, `"\ud83d\u0041"`} {
		refuses[string](t, half, "half of a surrogate pair")
		refuses[any](t, `[`+half+`]`, "half of a surrogate pair")
		refuses[map[string]int](t, `{`+half+`:1}`, "has a key that has half of a surrogate pair")
		refuses[box[aliased]](t, `{"V":{"Name":`+half+`}}`, "half of a surrogate pair")
	}
	reads(t, `"\ud83d\ude00 \ufffd � \\ud83d \"\/\b\f\n\r\t"`, "😀 � � \\ud83d \"/\b\f\n\r\t")
	reads(t, `{"V":"\ud83d"}`, box[json.RawMessage]{json.RawMessage(`"\ud83d"`)})
}

func TestOneNameWithTwoValuesIsRefused(t *testing.T) {
	refuses[order](t, `{"cents":700,"cents":0}`, `the field "cents" comes twice`)
	refuses[order](t, `{"cents":700,"Cents":1}`, `the field "cents" comes twice`)
	refuses[map[string]int](t, `{"a":1,"\u0061":2}`, "comes twice")
	refuses[map[int]int](t, `{"1":1,"01":2}`, "comes twice")
	refuses[any](t, `{"a":1,"a":2}`, "comes twice")
	refuses[aliased](t, `{"Name":"a","x":1,"Name":"b"}`, "comes twice")
	reads(t, `{"cents":7,"Cents":7}`, order{Cents: 7})
	reads(t, `{"a":1,"A":2}`, map[string]int{"a": 1, "A": 2})
	reads(t, `{"Id":2,"ID":1}`, struct{ ID, Id int }{1, 2}) //nolint:revive // the two spellings are the test
}

func TestAnArrayKeepsItsLength(t *testing.T) {
	refuses[[2]int](t, `[1,2,3]`, "has 3 elements, and [2]int has 2")
	refuses[[2]int](t, `[1]`, "has 1 elements, and [2]int has 2")
	reads(t, `[1,2]`, [2]int{1, 2})
}

func TestANumberIsNeverRounded(t *testing.T) {
	for _, number := range []string{"9007199254740993", "1234567890123456770", "1.000000000000000001", "1e-400", "1e400", "1" + strings.Repeat("3", 2000) + "e-2000"} {
		refuses[float64](t, number, "would round")
		refuses[map[string]any](t, `{"id":`+number+`}`, "would round")
		reads(t, number, json.Number(number))
	}
	refuses[float32](t, "16777217", "float32 would round")
	refuses[float32](t, "1234567.89", "float32 would round")
	refuses[int8](t, "128", "does not fit int8")
	refuses[int](t, "7.5", "does not fit int")
	refuses[int](t, "25.00", "is not written as an integer")
	refuses[uint](t, "-1", "does not fit uint")
	reads(t, "[0.1,0.10000000000000001,19.990,9007199254740992,1152921504606846976,1e22,0.000,5e-324]", []float64{.1, .1, 19.99, 1 << 53, 1 << 60, 1e22, 0, 5e-324})
	reads(t, "19.99", float32(19.99))
}

func TestATimeNeedsAnOffset(t *testing.T) {
	for _, text := range []string{`"2026-01-02T13:00:00.5+01:00"`, `"2026-01-02 13:00:00.500000+01:00"`, `"2026-01-02T12:00:00.500+0000"`} {
		got, err := codec.Unmarshal[time.Time]([]byte(text))
		require.NoError(t, err)
		assert.Equal(t, time.Date(2026, 1, 2, 12, 0, 0, 5e8, time.UTC), got.UTC())
	}
	refuses[time.Time](t, `"2026-01-02T12:00:00"`, "with an offset")
}

func TestTheStringOption(t *testing.T) {
	type quoted struct {
		N int64    `json:",string"`
		F *float64 `json:",string"`
		S string   `json:",string"`
	}
	reads(t, `{"N":"9007199254740993","F":"0.5","S":"\"a\""}`, quoted{9007199254740993, new(0.5), "a"})
	refuses[quoted](t, `{"N":"null"}`, `"N" is null`)
	refuses[quoted](t, `{"N":""}`, "does not fit int64")
	refuses[quoted](t, `{"N":7}`, `is not a string`)
	refuses[quoted](t, `{"F":"9007199254740993"}`, "would round")
}

var errClosed = errors.New("account 4111 is closed")

type picky struct{ Name string }

func (*picky) UnmarshalJSON([]byte) error { return errClosed }

func TestAnErrorQuotesNoValue(t *testing.T) {
	type all struct {
		N int8
		T time.Time
		B []byte
		M map[string]int
		K map[int8]int
		F float32
		J json.Number
	}
	for _, payload := range []string{
		`{"N":4111}`, `{"N":"4111"}`, `{"T":"4111"}`, `{"B":"4111!"}`, `{"M":{"4111":null}}`, `{"K":{"4111":1}}`, `{"F":411111111}`, `{"J":"4111x"}`, `{"x":4111}`,
	} {
		_, err := codec.Unmarshal[all]([]byte(payload))
		require.Error(t, err, payload)
		assert.NotContains(t, err.Error(), "4111")
	}

	// For a sealed payload there is a text that also leaves out unknown names, and what the type's own method said.
	_, shape := codec.Unmarshal[order]([]byte(`{"4111":1}`))
	_, own := codec.Unmarshal[box[picky]]([]byte(`{"V":1}`))
	require.ErrorIs(t, own, errClosed)
	for want, err := range map[string]error{`lacks "order_id", "cents"`: shape, `"V" is refused by codec_test.picky`: own} {
		e, _ := errors.AsType[*codec.Error](err)
		assert.Contains(t, e.Error(), "4111")
		assert.Contains(t, e.Unquoted(), want)
		assert.NotContains(t, e.Unquoted(), "4111")
	}
}

type tree struct {
	N    int
	Kids []tree `json:",omitempty"`
	Next *tree  `json:",omitempty"`
}

func TestAnErrorIsShortForAnyPayload(t *testing.T) {
	deep := strings.Repeat(`{"Next":`, 9000) + `{"N":null}` + strings.Repeat("}", 9000)
	wide := `{` + strings.Repeat(`"\u001b`+strings.Repeat("x", 500)+`":1,`, 1000) + `"y":1}`
	for _, payload := range []string{deep, wide, strings.Repeat("[", 20_000)} {
		_, err := codec.Unmarshal[tree]([]byte(payload))
		require.Error(t, err)
		assert.Less(t, len(err.Error()), 1000)
		assert.NotContains(t, err.Error(), "\x1b")
	}
}

func TestStoredStateOpens(t *testing.T) {
	state, extras, err := codec.UnmarshalState[cart]([]byte(`{}`))
	require.NoError(t, err)
	assert.Zero(t, state)
	assert.Empty(t, extras)

	const stored = `{"big":9007199254740993,"small":7}`
	loose, _, err := codec.UnmarshalState[map[string]any]([]byte(stored))
	require.NoError(t, err)
	assert.Equal(t, map[string]any{"big": json.Number("9007199254740993"), "small": 7.0}, loose)
	again, err := codec.MarshalState(loose)
	require.NoError(t, err)
	assert.Equal(t, stored, string(again))

	_, extras, err = codec.UnmarshalState[box[[]order]]([]byte(`{"new":1,"V":[{"order_id":"a","cents":1,"tax":2}]}`))
	require.NoError(t, err)
	assert.Equal(t, []codec.Extra{{Member: "V", Stored: []byte(`[{"order_id":"a","cents":1,"tax":2}]`)}}, extras)
	_, extras, err = codec.UnmarshalState[box[totalled]]([]byte(`{"V":{"Price":2,"Count":3,"Secret":"","Total":6}}`))
	require.NoError(t, err)
	assert.Empty(t, extras, "a field that the type computes is its own")

	_, _, err = codec.UnmarshalState[order]([]byte(`{"order_id":"a","amount":7}`))
	assert.ErrorContains(t, err, `the state lacks "cents"`)
}
