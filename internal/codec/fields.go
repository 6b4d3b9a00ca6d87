package codec

import (
	"bytes"
	"reflect"
	"slices"
	"strings"
	"unicode"
)

// A field is a member of a struct's JSON object.
type field struct {
	*node
	name, goName string
	index        []int
	// optional says that a payload may lack the field, or give it as null.
	optional bool
	// inPointer says that it comes from a struct that is embedded as a pointer.
	inPointer bool
	// These are the options in its tag.
	omitEmpty, omitZero, quoted bool
}

// An embedding is the way from a struct to one whose fields count as its own.
type embedding struct {
	index    []int
	prefix   string
	types    []reflect.Type
	optional bool
}

// addFields follows the rules of package json. Where those would leave a field out, it notes a flaw.
func (b builder) addFields(n *node, t reflect.Type, via embedding) {
	for sf := range t.Fields() {
		if carriesNothing(t, sf) {
			continue
		}
		name, rest, _ := strings.Cut(sf.Tag.Get("json"), ",")
		if strings.ContainsFunc(name, invalidInName) {
			name = ""
		}
		goName, index, isPointer := via.prefix+sf.Name, slices.Concat(via.index, sf.Index), sf.Type.Kind() == reflect.Pointer
		inner := sf.Type
		if isPointer && inner.Name() == "" {
			inner = inner.Elem()
		}
		embedsStruct := sf.Anonymous && inner.Kind() == reflect.Struct
		switch {
		case !sf.IsExported() && (!embedsStruct || name != "" && (marshalerOf(inner) != nil || unmarshalerOf(inner) != nil)):
			n.flaw(n.byParts(), goName, "is unexported, so JSON leaves it out: export it, or %s", leaveOut)
			continue
		case !sf.IsExported() && isPointer:
			n.flaw(n.byParts()&reading, goName, "is an embedded pointer to an unexported type, which JSON cannot fill: embed it by value, or export the type")
		}
		if embedsStruct && name == "" {
			if inner == t || slices.Contains(via.types, inner) {
				n.flaw(n.byParts(), goName, "embeds a struct in itself, so JSON leaves it out: give the field a name")
			} else {
				b.addFields(n, inner, embedding{index, goName + ".", append(slices.Clip(via.types), t), via.optional || isPointer})
			}
			continue
		}
		if name == "" {
			name = sf.Name
		}
		if i, taken := n.byName[name]; taken {
			n.flaw(n.byParts(), goName, "has the JSON name %q, as %s has, so JSON leaves one or both out: give one another name in its tag", name, n.fields[i].goName)
			continue
		}
		options := strings.Split(rest, ",")
		f := field{
			node: b.node(sf.Type), name: name, goName: goName, index: index, inPointer: via.optional,
			omitEmpty: slices.Contains(options, "omitempty"), omitZero: slices.Contains(options, "omitzero"),
			quoted: slices.Contains(options, "string") && isScalar(inner.Kind()),
		}
		f.optional = via.optional || isPointer || f.omitEmpty || f.omitZero
		n.byName[name], n.fields = len(n.fields), append(n.fields, f)
	}
}

func invalidInName(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("!#$%&()*+-./:;<=>?@[]^_{|}~ ", r)
}

// carriesNothing reports whether a field of t is left out on purpose, or holds none of the value.
func carriesNothing(t reflect.Type, sf reflect.StructField) bool {
	switch {
	case sf.Tag.Get("json") == "-", sf.Name == "_":
		return true
	case isLock(sf.Type):
		return sf.Anonymous || !sf.IsExported()
	case sf.IsExported():
		return false
	case sf.Type.Size() == 0:
		return true
	}
	// Protobuf generates these three in every message. Its other unexported fields, such as extensions, do hold values.
	_, isProto := reflect.PointerTo(t).MethodByName("ProtoReflect")
	return isProto && slices.Contains([]string{"state", "sizeCache", "unknownFields"}, sf.Name)
}

func isLock(t reflect.Type) bool {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t.PkgPath() == "sync" && slices.Contains([]string{"Mutex", "RWMutex", "Once", "WaitGroup"}, t.Name())
}

// find returns the index of the field for a key, or -1. As in package json, case counts only if two fields differ in nothing else.
func (n *node) find(key []byte, likely int) int {
	if likely < len(n.fields) && n.fields[likely].name == string(key) {
		return likely
	}
	if i, ok := n.byName[string(key)]; ok {
		return i
	}
	for i := range n.fields {
		if bytes.EqualFold(key, []byte(n.fields[i].name)) {
			return i
		}
	}
	return -1
}

// in returns the field within the struct v. It makes the embedded structs on the way that are nil.
func (f *field) in(v reflect.Value) reflect.Value {
	for _, i := range f.index {
		if v.Kind() == reflect.Pointer {
			if v.IsNil() {
				v.Set(reflect.New(v.Type().Elem()))
			}
			v = v.Elem()
		}
		v = v.Field(i)
	}
	return v
}

// Lacks reports whether T is a struct that is read by its fields, and has none of these.
func Lacks[T any](names ...string) bool {
	n := planOf(reflect.TypeFor[T]()).root
	if n.kind == reflect.Pointer && n.elem != nil {
		n = n.elem
	}
	return n.kind == reflect.Struct && n.unmarshaler == nil && !slices.ContainsFunc(names, func(name string) bool { return n.find([]byte(name), 0) >= 0 })
}
