package codec_test

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/codec"
)

// sample has a field of each kind that the decoder fills itself.
type sample struct {
	Left
	S      string `json:"s"`
	I      int64  `json:"i"`
	U      uint8  `json:"u,omitempty"`
	F      float64
	F32    float32 `json:",omitzero"`
	B      bool
	Quoted int `json:"q,string"`
	Bytes  []byte
	Pair   [2]int16
	At     time.Time
	Any    any
	Names  map[string]string
	ByInt  map[int8]*bool
	Kids   []sample
	Next   **sample
}

// fill gives v a random value. About one value in a hundred is one that JSON would change.
func fill(r *rand.Rand, v reflect.Value, depth int) {
	rare, size := r.IntN(100) == 0, r.IntN(max(1, 5-depth))
	switch kind := v.Kind(); {
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.Unix(r.Int64N(1<<33), r.Int64N(1e9)).UTC()))
	case kind == reflect.Bool:
		v.SetBool(r.IntN(2) == 0)
	case v.CanInt():
		v.SetInt(int64(r.Uint64()) >> r.IntN(64))
	case v.CanUint():
		v.SetUint(r.Uint64())
	case v.CanFloat():
		v.SetFloat([]float64{math.Float64frombits(r.Uint64()), float64(r.Int64()), float64(r.IntN(1e6)) / 100, r.NormFloat64()}[r.IntN(4)])
	case kind == reflect.String:
		for range r.IntN(4) {
			v.SetString(v.String() + []string{"a", "ü", "😀", `"`, `\`, `\ud83d`, "\n", "\x00", "<", "\u2028", "\ufffd", "}"}[r.IntN(12)])
		}
		if rare {
			v.SetString(v.String() + "\xfc")
		}
	case kind == reflect.Interface:
		kinds := []any{"", 0.0, false, []any{}, map[string]any{}, int64(0)}
		if size > 0 {
			held := reflect.New(reflect.TypeOf(kinds[r.IntN(len(kinds))])).Elem()
			if fill(r, held, depth+1); held.Kind() != reflect.Slice && held.Kind() != reflect.Map || !held.IsNil() {
				v.Set(held)
			}
		}
	case kind == reflect.Struct:
		for _, field := range v.Fields() {
			fill(r, field, depth+1)
		}
	case kind == reflect.Array:
		for _, elem := range v.Seq2() {
			fill(r, elem, depth+1)
		}
	case size == 0:
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(r, v.Elem(), depth+1)
	case kind == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), size-1, size-1))
		for _, elem := range v.Seq2() {
			fill(r, elem, depth+1)
		}
	case kind == reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for range size - 1 {
			key, elem := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
			fill(r, key, depth+1)
			fill(r, elem, depth+1)
			v.SetMapIndex(key, elem)
		}
	}
}

func randomSample(seed uint64) (s sample) {
	fill(rand.New(rand.NewPCG(seed, 0)), reflect.ValueOf(&s).Elem(), 0)
	return s
}

// Promise: Nothing vanishes.
func TestAValueIsRefusedIfAndOnlyIfJSONWouldChangeIt(t *testing.T) {
	const runs = 2000
	refused := 0
	for seed := range uint64(runs) {
		value := randomSample(seed)
		var viaJSON sample
		plain, err := json.Marshal(value)
		survives := err == nil && json.Unmarshal(plain, &viaJSON) == nil && reflect.DeepEqual(value, viaJSON)

		stored, err := codec.MarshalState(value)
		require.Equal(t, survives, err == nil, "seed %d: %v", seed, err)
		if !survives {
			refused++
			continue
		}
		require.Equal(t, plain, stored, "seed %d", seed)
		state, extras, err := codec.UnmarshalState[sample](stored)
		require.NoError(t, err, "seed %d", seed)
		require.Empty(t, extras, "seed %d", seed)
		require.Equal(t, value, state, "seed %d", seed)
		message, err := codec.Unmarshal[sample](stored)
		require.NoError(t, err, "seed %d", seed)
		require.Equal(t, value, message, "seed %d", seed)
	}
	require.InDelta(t, runs/2, refused, runs*0.4, "the values are too alike")
}

// What the decoder takes, package json must read as the same value, and that value must travel on unchanged.
func FuzzUnmarshal(f *testing.F) {
	for seed := range uint64(20) {
		if payload, err := codec.Marshal(randomSample(seed)); err == nil {
			f.Add(payload)
		}
	}
	for _, payload := range []string{`{"s":"\ud83d\ude00","S":"😀"}`, `{"i":1,"x":[{"y":"]"}]}`, `{"Any":{"a":[1e2,null]}}`, `{"Pair":[1]}`, `{"q":"null"}`, `null`, ` 1.50 `} {
		f.Add([]byte(payload))
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		agree[sample](t, payload)
		agree[any](t, payload)
		agree[map[string]aliased](t, payload)
		agree[patch](t, payload)
		_, _, _ = codec.UnmarshalState[map[string]sample](payload)
	})
}

func agree[T any](t *testing.T, payload []byte) {
	got, err := codec.Unmarshal[T](payload)
	if err != nil {
		require.True(t, utf8.ValidString(err.Error()))
		return
	}
	var want T
	if json.Unmarshal(payload, &want) != nil {
		return // a few forms are taken only here, such as a byte order mark
	}
	require.Equal(t, want, got)
	again, err := codec.Marshal(got)
	if err == nil {
		_, err = codec.Unmarshal[T](again)
		require.NoError(t, err)
	}
}
