package codec

import (
	"encoding"
	"encoding/json"
	"reflect"
	"sync"
	"time"
)

// A plan is all that is known about a type before a value comes.
type plan struct {
	root *node
	// readErr says why the type cannot be read, and err why it cannot be both written and read.
	readErr, err error
	// heldErr says why it cannot be written when an interface holds it.
	heldErr error
}

var plans sync.Map

func planOf(t reflect.Type) *plan {
	if p, ok := plans.Load(t); ok {
		return p.(*plan)
	}
	b := builder{}
	root := b.node(t)
	for _, n := range b {
		n.probe()
	}
	p, _ := plans.LoadOrStore(t, &plan{
		root: root, readErr: report(root, true, reading), err: report(root, true, reading, writing), heldErr: report(root, false, writing),
	})
	return p.(*plan)
}

// A node is one type within a plan.
type node struct {
	typ  reflect.Type
	kind reflect.Kind
	// marshaler and unmarshaler are the interfaces through which the type writes and reads itself, or nil.
	marshaler, unmarshaler reflect.Type

	// These are the type's parts. They are not set if it both writes and reads itself.
	key, elem *node
	fields    []field
	byName    map[string]int

	flaws []flaw
}

var (
	jsonMarshaler   = reflect.TypeFor[json.Marshaler]()
	jsonUnmarshaler = reflect.TypeFor[json.Unmarshaler]()
	textMarshaler   = reflect.TypeFor[encoding.TextMarshaler]()
	textUnmarshaler = reflect.TypeFor[encoding.TextUnmarshaler]()

	numberType = reflect.TypeFor[json.Number]()
	objectType = reflect.TypeFor[map[string]any]()
	rawType    = reflect.TypeFor[json.RawMessage]()
	timeType   = reflect.TypeFor[time.Time]()
)

// builder has the nodes so far, so that a recursive type comes to an end.
type builder map[reflect.Type]*node

func (b builder) node(t reflect.Type) *node {
	if n := b[t]; n != nil {
		return n
	}
	n := &node{typ: t, kind: t.Kind(), marshaler: marshalerOf(t), unmarshaler: unmarshalerOf(t)}
	b[t] = n
	b.checkMethods(n)
	if n.marshaler != nil && n.unmarshaler != nil {
		return n
	}
	switch n.kind {
	case reflect.Struct:
		n.byName = map[string]int{}
		if !isLock(t) {
			b.addFields(n, t, embedding{})
		}
	case reflect.Pointer:
		n.elem = b.node(t.Elem())
		if n.elem == n {
			n.flaw(n.byParts(), "", "points only to itself: use another type")
		}
	case reflect.Slice, reflect.Array:
		n.elem = b.node(t.Elem())
	case reflect.Map:
		n.key, n.elem = b.node(t.Key()), b.node(t.Elem())
		n.checkKey()
	case reflect.Interface:
		if t.NumMethod() > 0 {
			n.flaw(reading, "", "is the interface %v, and JSON does not say which type to make for it: use a concrete type, or another codec", t)
		}
	case reflect.Chan, reflect.Func, reflect.Complex64, reflect.Complex128, reflect.UnsafePointer:
		n.flaw(n.byParts(), "", "is a %v, which JSON cannot hold: %s", t, leaveOut)
	}
	return n
}

func marshalerOf(t reflect.Type) reflect.Type   { return firstOf(t, jsonMarshaler, textMarshaler) }
func unmarshalerOf(t reflect.Type) reflect.Type { return firstOf(t, jsonUnmarshaler, textUnmarshaler) }

func firstOf(t reflect.Type, interfaces ...reflect.Type) reflect.Type {
	for _, i := range interfaces {
		if reflect.PointerTo(t).Implements(i) {
			return i
		}
	}
	return nil
}

// byParts returns the directions in which the type has no method of its own.
func (n *node) byParts() (d direction) {
	if n.unmarshaler == nil {
		d |= reading
	}
	if n.marshaler == nil {
		d |= writing
	}
	return d
}

func (n *node) isInt() bool  { return reflect.Int <= n.kind && n.kind <= reflect.Int64 }
func (n *node) isUint() bool { return reflect.Uint <= n.kind && n.kind <= reflect.Uintptr }

func isScalar(k reflect.Kind) bool {
	return reflect.Bool <= k && k <= reflect.Float64 || k == reflect.String
}
