package codec_test

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/codec"
)

// travels checks that a value is written as want, and that what is read from that is written the same.
func travels[T any](t *testing.T, value T, want string) {
	t.Helper()
	payload, err := codec.Marshal(value)
	require.NoError(t, err)
	assert.Equal(t, want, string(payload))
	back, err := codec.Unmarshal[T](payload)
	require.NoError(t, err)
	payload, err = codec.Marshal(back)
	require.NoError(t, err)
	assert.Equal(t, want, string(payload))
}

func stays[T any](t *testing.T, value T, want string) {
	t.Helper()
	_, err := codec.Marshal(value)
	assert.ErrorContains(t, err, want)
}

// unfit checks that a type is refused at start-up, and by both directions.
func unfit[T any](t *testing.T, want string) {
	t.Helper()
	assert.ErrorContains(t, codec.CheckRead[T](), want)
	refuses[T](t, "{}", want)
	stays(t, *new(T), want)
}

type (
	Stamped struct {
		time.Time
		Cents int
	}
	Left  struct{ ID string }
	Right struct{ ID string }
	Loop  struct{ *Loop }
	day   time.Time
	knot  *knot
)

func TestATypeThatLosesValuesIsRefusedByField(t *testing.T) {
	type hidden struct {
		ID           string
		cents, count int //nolint:unused // they are the mistake
	}
	unfit[hidden](t, "the type codec_test.hidden would lose values as JSON: the field cents is unexported")
	unfit[hidden](t, "; the field count is unexported")
	unfit[box[map[string][]*hidden]](t, "the field V[][].cents is unexported")
	unfit[box[day]](t, "V.wall is unexported")
	unfit[box[*atomic.Int64]](t, "V.v is unexported")
	unfit[box[error]](t, "the field V is the interface error")
	unfit[box[chan int]](t, "the field V is a chan int")
	unfit[box[func()]](t, "the field V is a func()")
	unfit[complex128](t, "it is a complex128")
	unfit[map[float64]int](t, "has keys of type float64")
	unfit[map[order]int](t, "has keys of type codec_test.order")
	unfit[knot](t, "points only to itself")
	unfit[struct {
		Cents int
		Sum   int `json:"Cents"`
	}](t, `the field Sum has the JSON name "Cents", as Cents has`)
	unfit[struct {
		Left
		Right
	}](t, `the field Right.ID has the JSON name "ID", as Left.ID has`)
	unfit[struct {
		Left
		ID int
	}](t, `the field ID has the JSON name "ID", as Left.ID has`)
	unfit[struct{ *order }](t, "is an embedded pointer to an unexported type")
	unfit[Loop](t, "embeds a struct in itself")
	unfit[Stamped](t, "the field Cents is left out, because the struct has the JSON methods of its embedded Time")
	unfit[struct{ Stamped }](t, "the field Stamped.Cents is left out")
	unfit[struct {
		big.Int
		Currency string
	}](t, "the field Currency is left out")
	unfit[struct{ *big.Int }](t, "has an UnmarshalJSON that cannot fill it")
	unfit[box[byValue]](t, "the field V has an UnmarshalJSON that cannot fill it")
	unfit[box[level]](t, "the field V has MarshalText, and what that writes cannot be read: give codec_test.level an UnmarshalText")
}

func TestWhatCarriesNothingMayStay(t *testing.T) {
	type fine struct {
		sync.Mutex
		once   sync.Once //nolint:unused // it is the test
		_      int
		marker struct{} //nolint:unused // it is the test
		cache  int      `json:"-"`
		Notify func()   `json:"-"`
		Dash   int      `json:"-,"` //nolint:staticcheck // its name is a dash
		order
	}
	travels(t, &fine{cache: 1, Dash: 2, order: order{"a", 3}}, `{"-":2,"order_id":"a","cents":3}`)
	travels(t, tree{1, []tree{{N: 2}}, &tree{N: 3}}, `{"N":1,"Kids":[{"N":2}],"Next":{"N":3}}`)
	generated := prometheus.MakeLabelPairs(prometheus.NewDesc("m", "", []string{"a"}, nil), []string{"b"}) // by protobuf
	travels(t, generated, `[{"name":"a","value":"b"}]`)
	travels(t, sql.NullInt64{Int64: 1, Valid: true}, `{"Int64":1,"Valid":true}`)
}

type byValue struct{ N int }

func (byValue) UnmarshalJSON([]byte) error { return nil }

// level and totalled only write themselves.
type level int

func (l level) MarshalText() ([]byte, error) { return fmt.Append(nil, "level ", int(l)), nil }

type totalled struct {
	Price, Count int
	Secret       string
}

func (v totalled) MarshalJSON() ([]byte, error) {
	return fmt.Appendf(nil, `{"Price":%d,"Count":%d,"Secret":"","Total":%d}`, v.Price, v.Count, v.Price*v.Count), nil
}

// upper and opaque only read themselves.
type upper string

func (u *upper) UnmarshalText(text []byte) error {
	*u = upper(strings.ToUpper(string(text)))
	return nil
}

type opaque struct{ n int }

func (o *opaque) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &o.n) }

// aliased does both, and forgets its second field.
type aliased struct{ Name, Currency string }

func (a aliased) MarshalJSON() ([]byte, error) {
	return json.Marshal(map[string]string{"Name": a.Name})
}
func (a *aliased) UnmarshalJSON(data []byte) error {
	type plain aliased
	return json.Unmarshal(data, (*plain)(a))
}

// seconds reads a number, and writes as the time that it embeds.
type seconds struct{ time.Time }

func (s *seconds) UnmarshalJSON(data []byte) error {
	n, err := strconv.ParseInt(string(data), 10, 64)
	s.Time = time.Unix(n, 0).UTC()
	return err
}

// tagged embeds a time, but has methods of its own.
type tagged[T any] struct {
	time.Time
	Tag T
}

func (v tagged[T]) MarshalJSON() ([]byte, error) { return json.Marshal([]any{v.Time, v.Tag}) }
func (v *tagged[T]) UnmarshalJSON(data []byte) error {
	return json.Unmarshal(data, &[]any{&v.Time, &v.Tag})
}

type price struct {
	Cents    int
	Currency string
}

func (p price) IsZero() bool { return p.Cents == 0 }

func TestTypesWithTheirOwnMethods(t *testing.T) {
	noon := time.Date(2026, 1, 2, 12, 0, 0, 1, time.FixedZone("", 3600))
	travels(t, box[big.Int]{*big.NewInt(700)}, `{"V":700}`)
	travels(t, map[string]*big.Int{"a": big.NewInt(700)}, `{"a":700}`)
	travels(t, map[netip.Addr]time.Time{netip.IPv6Loopback(): noon}, `{"::1":"2026-01-02T12:00:00.000000001+01:00"}`)
	travels(t, box[struct{ time.Time }]{struct{ time.Time }{noon}}, `{"V":"2026-01-02T12:00:00.000000001+01:00"}`)
	travels(t, tagged[int]{noon, 7}, `["2026-01-02T12:00:00.000000001+01:00",7]`)
	travels(t, box[uuid.UUID]{}, `{"V":"00000000-0000-0000-0000-000000000000"}`)
	travels(t, []pgtype.Numeric{{Int: big.NewInt(100), Valid: true}, {}}, `[100,null]`)
	travels(t, []pgtype.Text{{String: "a", Valid: true}, {String: "does not count"}}, `["a",null]`)
	travels(t, totalled{Price: 2, Count: 3}, `{"Price":2,"Count":3,"Secret":"","Total":6}`)
	travels(t, map[upper]upper{"A": "EUR"}, `{"A":"EUR"}`)
	travels(t, aliased{Name: "a"}, `{"Name":"a"}`)

	stays(t, totalled{Secret: "x"}, "would come back as another value")
	stays(t, box[upper]{"eur"}, `the field "V" is a codec_test.upper that would come back as another value`)
	stays(t, map[upper]int{"eur": 1}, "has a key that is a codec_test.upper that would come back")
	stays(t, aliased{Name: "a", Currency: "EUR"}, "would come back as another value")
	stays(t, aliased{Name: "M\xfcller"}, "would come back as another value")
	stays(t, seconds{noon}, "cannot be read as it is written")
	stays(t, map[string]big.Int{}, "is a big.Int in a map or an interface, where JSON cannot call its MarshalJSON: use *big.Int")
	stays(t, map[time.Time]int{noon.UTC(): 1, noon.In(time.FixedZone("GMT", 0)): 2}, "has a key that is written like another")
	stays(t, struct {
		P price `json:",omitzero"`
	}{price{0, "EUR"}}, "its IsZero makes omitzero leave it out")

	// A program that only consumes may use a type that cannot be written.
	reads(t, `{"V":7}`, box[opaque]{opaque{7}})
	stays(t, box[opaque]{}, "V.n is unexported")
	assert.Error(t, codec.Check[box[opaque]]())
}

func TestAValueThatWouldChangeIsNotWritten(t *testing.T) {
	stays(t, cart{Lines: []order{{}, {ID: "M\xfcller"}}}, `the field "lines[1].order_id" is not UTF-8`)
	stays(t, map[string]int{"M\xfcller": 1}, "has a key that is not UTF-8")
	stays(t, box[any]{[]string{"M\xfcller"}}, `"V[0]" is not UTF-8`)
	stays(t, json.RawMessage("\"M\xfcller\""), "the value is not UTF-8")
	stays(t, box[float64]{math.NaN()}, `"V" is not a finite number`)
	stays(t, box[*[]int]{new([]int)}, `"V" points to nil`)
	stays(t, time.Date(1900, 1, 1, 0, 0, 0, 0, time.FixedZone("Amsterdam", 1172)), "whose offset has seconds")
	ring := &tree{}
	ring.Next = ring
	stays(t, ring, "contains itself")
}

func TestValuesInAnInterface(t *testing.T) {
	travels(t, map[string]any{"cents": 700, "left": &Left{"a"}, "level": level(1)}, `{"cents":700,"left":{"ID":"a"},"level":"level 1"}`)
	stays(t, map[string]any{"id": int64(1<<53 + 1)}, "would round")
	stays(t, box[any]{order{Cents: 1<<53 + 1}}, "would round")
	stays(t, box[any]{errors.New("declined")}, "the field s is unexported")
	stays(t, box[any]{*big.NewInt(1)}, "use *big.Int")

	// A saga's next step would assert the type that it stored, and get a zero.
	for _, value := range []any{700, order{}, []string{}, json.Number("7"), []any{int64(1)}} {
		_, err := codec.MarshalState(map[string]any{"v": value})
		assert.ErrorContains(t, err, "would come back as another type")
	}
	_, err := codec.MarshalState(map[string]any{"v": []any{nil, true, "a", 7.0, map[string]any{}}})
	assert.NoError(t, err)
}
