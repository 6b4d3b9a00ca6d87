package saga

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/millrace-go/millrace/internal/fault"
	"github.com/millrace-go/millrace/internal/seal"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/router"
)

// maxState keeps a row within what every server takes in one statement.
const maxState = 1 << 20

// Version sets the version of the state; the first is 1. The last upcaster turns the previous version into this one,
// the one before it the version before that, and so on. A field can be added to S itself with no new version.
//
// If an instance is too old for the upcasters, its messages are poison. If it is too new, they wait for a newer process, and use no attempt.
func (sg *Saga[S]) Version(version int, upcasters ...router.Upcaster) {
	sg.declare(func() error {
		if version <= len(upcasters) {
			return fmt.Errorf("version %d has %d upcasters: the version must be at least 1, and greater than the number of upcasters", version, len(upcasters))
		}
		sg.state = stateCodec[S]{version, upcasters}
		return nil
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

// read returns the row's state, and the fields that S lacks. A newer program may have added them, so they must be written back.
// If the state was sealed, no error quotes it.
func (c stateCodec[S]) read(row tables.Saga, wasSealed bool) (state S, unknown fields, err error) {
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
	if err := json.Unmarshal(stored, &state); err != nil {
		return state, nil, middleware.Permanent(fmt.Errorf("decode the state as %T (a field that changes its type needs a new version): %w", state, safe(err)))
	}
	if understood, err := json.Marshal(state); err == nil && !bytes.Equal(stored, understood) {
		unknown = fieldsOf(stored).without(fieldsOf(understood))
	}
	return state, unknown, nil
}

func (c stateCodec[S]) write(row *tables.Saga, state S, unknown fields) error {
	encoded, err := json.Marshal(state)
	if err == nil && len(unknown) > 0 {
		if all := fieldsOf(encoded); all != nil {
			maps.Copy(all, unknown.without(all))
			encoded, err = json.Marshal(all)
		}
	}
	switch {
	case err != nil:
		return middleware.Permanent(fmt.Errorf("encode the state: %w", err))
	case len(encoded) > maxState:
		return middleware.Permanent(fmt.Errorf("the state is %d bytes and the limit is %d: keep large data in a table of your own", len(encoded), maxState))
	}
	row.State, row.Version = encoded, c.version
	return nil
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
