package saga

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/millrace-go/millrace/internal/codec"
	"github.com/millrace-go/millrace/internal/fault"
	"github.com/millrace-go/millrace/internal/seal"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/router"
)

// maxState keeps a row within what every server takes in one statement.
const maxState = 1 << 20

// Version sets the version of the state; the first is 1. The last upcaster turns the previous version into this one,
// the one before it the version before that, and so on. A field can be added with no new version.
//
// If an instance is too old for the upcasters, its messages are poison. If it is too new, they wait for a newer process, and use no attempt.
func (sg *Saga[S]) Version(version int, upcasters ...router.Upcaster) {
	sg.declare(func() error {
		if version <= len(upcasters) {
			return fmt.Errorf("version %d has %d upcasters: the version must be at least 1, and greater than the number of upcasters", version, len(upcasters))
		}
		sg.state = stateCodec[S]{version, upcasters}
		return cmp.Or(codec.CheckUpcasters(upcasters), sg.listState())
	})
}

// needsOtherProgram lets a message wait for a peer, because a deploy may be under way.
func needsOtherProgram(format string, args ...any) error {
	return middleware.NotNow(fmt.Errorf(format, args...), 5*time.Second)
}

// stateCodec is the only code that reads or writes the state in a row, of an instance or of a guard.
type stateCodec[S any] struct {
	version   int
	upcasters []router.Upcaster
}

// fields are the members of a JSON object.
type fields map[string]json.RawMessage

// foreign is what a stored state has and S lacks. A newer program may have added it, so it must be written back.
type foreign struct {
	top    fields
	nested []codec.Extra
	// understood is the state as it was read, encoded again.
	understood []byte
}

// read returns the row's state. If that was sealed, no error quotes it.
func (c stateCodec[S]) read(row tables.Saga, wasSealed bool) (state S, rest *foreign, err error) {
	safe := func(err error) error {
		if wasSealed {
			return seal.Unquoted(err)
		}
		return err
	}
	oldest := c.version - len(c.upcasters)
	switch {
	case len(row.State) == 0:
		return state, nil, nil
	case row.Version > c.version:
		return state, nil, needsOtherProgram("the state is version %d and this program knows up to %d: deploy a newer one", row.Version, c.version)
	case row.Version < oldest:
		return state, nil, middleware.Permanent(fmt.Errorf("the state is version %d and the saga's upcasters start at %d: add the missing ones", row.Version, oldest))
	}
	stored := row.State
	for i, upcast := range c.upcasters[row.Version-oldest:] {
		if stored, err = upcast(stored); err != nil {
			return state, nil, fault.PermanentUnlessOutage(fmt.Errorf("upcast the state from version %d: %w", row.Version+i, safe(err)))
		}
	}
	rest = &foreign{}
	if state, rest.nested, err = codec.UnmarshalState[S](stored); err != nil {
		return state, nil, middleware.Permanent(fmt.Errorf("decode the state as %T (a field that changes its name or type needs a new version): %w", state, safe(err)))
	}
	if rest.understood, err = json.Marshal(&state); err == nil && !bytes.Equal(stored, rest.understood) {
		rest.top = fieldsOf(stored).without(fieldsOf(rest.understood))
	}
	return state, rest, nil
}

func (c stateCodec[S]) write(row *tables.Saga, state S, rest *foreign) error {
	encoded, err := codec.MarshalState(state)
	if err != nil {
		return middleware.Permanent(fmt.Errorf("encode the state: %w", seal.Unquoted(err))) // it may be about to be sealed
	}
	if encoded, err = rest.addTo(encoded); err != nil {
		return err
	}
	if len(encoded) > maxState {
		return middleware.Permanent(fmt.Errorf("the state is %d bytes and the limit is %d: keep large data in a table of your own", len(encoded), maxState))
	}
	row.State, row.Version = encoded, c.version
	return nil
}

// addTo puts the foreign fields back into an encoded state.
func (f *foreign) addTo(encoded []byte) (_ []byte, err error) {
	if f == nil || len(f.top)+len(f.nested) == 0 {
		return encoded, nil
	}
	before, now := fieldsOf(f.understood), fieldsOf(encoded)
	switch {
	case before == nil && len(f.nested) > 0:
		return keepNested(f.nested[0], f.understood, encoded)
	case now == nil:
		return encoded, nil
	}
	for _, extra := range f.nested {
		if value, present := now[extra.Member]; present {
			if now[extra.Member], err = keepNested(extra, before[extra.Member], value); err != nil {
				return nil, err
			}
		}
	}
	maps.Copy(now, f.top.without(now))
	return json.Marshal(now)
}

// keepNested returns what to store for a part of the state that holds foreign fields.
// If the part has changed, nothing says where those belong now, so the change is left to a program that knows them.
func keepNested(extra codec.Extra, before, now []byte) ([]byte, error) {
	switch string(now) {
	case string(before):
		return extra.Stored, nil
	case "null", "[]":
		return now, nil
	}
	return nil, needsOtherProgram("the state has a nested field that this program lacks, and the message changes that part: deploy a program that has the field, or drop it with a new Version and an upcaster")
}

// fieldsOf returns nil for what is not an object.
func fieldsOf(encoded []byte) (f fields) {
	_ = json.Unmarshal(encoded, &f)
	return f
}

// without removes the other's fields. It ignores case, as package json does.
func (f fields) without(other fields) fields {
	lower := map[string]bool{}
	for name := range other {
		lower[strings.ToLower(name)] = true
	}
	maps.DeleteFunc(f, func(name string, _ json.RawMessage) bool { return lower[strings.ToLower(name)] })
	return f
}
