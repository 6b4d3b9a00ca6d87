package contract

import (
	"bytes"
	"encoding/json"
	"math"
	"math/big"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/millrace-go/millrace/internal/codec"
)

// A specimen is a type with values at its edges.
type specimen struct {
	typ      reflect.Type
	payloads [][]byte
	read     func([]byte) error
}

func of[T any](values ...T) specimen {
	s := specimen{typ: reflect.TypeFor[T](), read: func(payload []byte) error {
		_, err := codec.Unmarshal[T](payload)
		return err
	}}
	for _, value := range append(values, *new(T)) {
		payload, err := codec.Marshal(value)
		if err != nil {
			panic(err)
		}
		s.payloads = append(s.payloads, payload)
	}
	return s
}

type field[T any] struct{ V T }

func fieldOf[T any](values ...T) specimen {
	var fields []field[T]
	for _, value := range values {
		fields = append(fields, field[T]{value})
	}
	return of(fields...)
}

type (
	tree struct {
		Name     string
		Children []tree
		Parent   *tree
	}
	nest  []nest
	Extra struct{ B int }

	twoFields   struct{ A, B int }
	oneField    struct{ A int }
	renamed     struct{ A, C int }
	wrapped     struct{ Data oneField }
	withPointer struct {
		A int
		B *int
	}
	withOmitted struct {
		A int
		B int `json:",omitempty"`
	}
	allOmitted struct {
		A int `json:",omitzero"`
	}
	omittedAndMore struct {
		A, C int
		B    int `json:",omitempty"`
	}
	embedded struct {
		A int
		*Extra
	}
	snake struct {
		A int
		V *int `json:"amount_cents"`
	}
	camel struct {
		A int
		V *int `json:"amountCents"`
	}
	lower struct {
		A int `json:"a"`
	}
	quoted struct {
		V int64 `json:",string"`
	}
	quotedSmall struct {
		V *int8 `json:",string"`
	}
)

var specimens = []specimen{
	fieldOf[int8](math.MinInt8, math.MaxInt8), fieldOf[uint8](math.MaxUint8), fieldOf[int16](math.MinInt16, math.MaxInt16),
	fieldOf[int32](math.MinInt32, math.MaxInt32), fieldOf[uint32](math.MaxUint32), fieldOf[int64](math.MinInt64, math.MaxInt64), fieldOf[uint64](math.MaxUint64),
	fieldOf[float32](0.1), fieldOf(0.1234567890123), fieldOf[json.Number]("0.12345678901234567890123"),
	fieldOf(true), fieldOf("a word!"), fieldOf(new("a word!")), fieldOf(new(math.MaxInt64)), fieldOf(time.Unix(1, 0).UTC()), fieldOf(new(time.Unix(1, 0).UTC())),
	fieldOf([]int{math.MaxInt64}), fieldOf([]string{"a"}), fieldOf([]*int{nil, new(1)}), fieldOf([2]int{1, 2}), fieldOf([3]int{}),
	fieldOf(map[string]int{"a": 1}), fieldOf(map[int]int{-1: 1}), fieldOf(map[uint8]int{255: 1}), fieldOf(map[string]string{"a": "b"}),
	of(tree{Children: []tree{{Parent: &tree{}}}}), of(field[nest]{nest{{}, nil}}),
	of(twoFields{1, 2}), of(oneField{1}), of(renamed{1, 2}), of(wrapped{}), of(withPointer{1, new(2)}), of(withOmitted{1, 2}), of(allOmitted{1}),
	of(omittedAndMore{1, 2, 3}), of(snake{1, new(2)}), of(camel{1, new(2)}), of(lower{1}), of(quoted{math.MaxInt64}), of(quotedSmall{new(int8(-1))}),
}

// The comparison is stricter than the codec for these, as it knows less or foresees a changed value.
var opaque = []specimen{
	fieldOf([]byte{255}), fieldOf[any]("a", 1.5, []any{nil}), fieldOf(json.RawMessage(`[1]`)), fieldOf(netip.MustParseAddr("::1")), fieldOf(big.NewInt(7)),
	fieldOf(map[netip.Addr]bool{netip.MustParseAddr("::1"): true}), of(embedded{1, &Extra{2}}), fieldOf([2]byte{1, 2}),
}

// stored returns a type's schema as it comes back from a document.
func stored(t *testing.T, typ reflect.Type) *codec.Schema {
	text, err := yaml.Marshal(flatten(codec.SchemaOf(typ), "#"))
	require.NoError(t, err)
	var flat *codec.Schema
	require.NoError(t, yaml.Unmarshal(text, &flat))
	linked, err := link(flat)
	require.NoError(t, err)
	again, err := yaml.Marshal(flatten(linked, "#"))
	require.NoError(t, err)
	require.Equal(t, string(text), string(again), "an old version is written as it was read")
	return linked
}

func TestTheComparisonAgreesWithTheCodec(t *testing.T) {
	t.Parallel()
	for i, w := range append(opaque, specimens...) {
		written := stored(t, w.typ)
		for _, by := range []reader{lastRelease, nextRelease, otherType} {
			assert.Empty(t, compare(written, codec.SchemaOf(w.typ), by), "%v reads itself", w.typ)
		}
		for _, r := range specimens {
			var refusal error
			for _, payload := range w.payloads {
				if err := r.read(payload); err != nil {
					refusal = err
				}
			}
			for _, by := range []reader{lastRelease, nextRelease, otherType} {
				problems := compare(written, codec.SchemaOf(r.typ), by)
				if refusal != nil && by != otherType || refusal != nil && i >= len(opaque) {
					assert.NotEmpty(t, problems, "%v is read as %v by reader %d: %v", w.typ, r.typ, by, refusal)
				}
				for _, problem := range problems {
					// The codec takes a field that is not written for a zero. The next release may add one.
					if refusal == nil && i >= len(opaque) && by != lastRelease && !strings.Contains(problem, "is not written") {
						t.Errorf("%v can be read as %v by reader %d, but: %s", w.typ, r.typ, by, problem)
					}
				}
			}
		}
	}
}

func asJSON(t *testing.T, text []byte) any {
	var tree any
	require.NoError(t, yaml.Unmarshal(text, &tree))
	encoded, err := json.Marshal(tree)
	require.NoError(t, err)
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(encoded))
	require.NoError(t, err)
	return value
}

func TestSchemasHoldWhatIsWrittenAndNothingThatIsPoison(t *testing.T) {
	t.Parallel()
	for i, s := range append(opaque, specimens...) {
		text, err := yaml.Marshal(flatten(codec.SchemaOf(s.typ), "#"))
		require.NoError(t, err)
		compiler := jsonschema.NewCompiler()
		compiler.DefaultDraft(jsonschema.Draft7)
		require.NoError(t, compiler.AddResource("payload.json", asJSON(t, text)))
		schema, err := compiler.Compile("payload.json")
		require.NoError(t, err, "%s", text)
		valid := func(payload []byte) error {
			value, err := jsonschema.UnmarshalJSON(bytes.NewReader(payload))
			require.NoError(t, err)
			return schema.Validate(value)
		}
		for _, payload := range s.payloads {
			assert.NoError(t, valid(payload), "%v wrote %s", s.typ, payload)
		}
		for _, other := range specimens {
			for _, payload := range other.payloads {
				// JSON Schema has no words for the precision of a number, for its range within a string, or for another spelling.
				if err := s.read(payload); err != nil && i >= len(opaque) && !containsAny(err.Error(), "would round", "in its range", "means something else") {
					assert.Error(t, valid(payload), "%v refuses %s: %v", s.typ, payload, err)
				}
			}
		}
	}
}

func containsAny(text string, parts ...string) bool {
	for _, part := range parts {
		if strings.Contains(text, part) {
			return true
		}
	}
	return false
}
