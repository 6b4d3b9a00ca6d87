package yamlconf

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Every visit to a node is paid from a budget, which ends alias bombs and cycles.
const (
	budget   = 16 << 20
	nodeCost = 128 // plus the length of its text
)

type decoder struct {
	File
	env        func(string) (string, bool)
	mayBeEmpty []string
	left       int
}

// Decode reads data into a struct with yaml tags, expanding ${NAME} in values through env.
// Top-level keys that start with "x-" are skipped, as a home for anchors.
// An empty value is most likely an empty variable, which must not silently select the default. Only the keys in mayBeEmpty can have one.
// The error is for a file that cannot be read at all; [File.Err] has the other problems.
func Decode[T any](name string, data []byte, env func(string) (string, bool), mayBeEmpty ...string) (T, File, error) {
	var out T
	root, err := parse(name, data)
	if err != nil {
		return out, File{}, err
	}
	if root.Kind != yaml.MappingNode {
		return out, File{}, fmt.Errorf("%s:%d: expected lines of key: value, with a space after the colon", name, root.Line)
	}
	d := decoder{File: File{name: name, lines: map[string]int{}}, env: env, mayBeEmpty: mayBeEmpty, left: budget}
	d.value("", root, reflect.ValueOf(&out).Elem())
	if d.left < 0 {
		return out, File{}, fmt.Errorf("%s: too many values, counting those that aliases repeat: shorten its lists, and remove any alias that refers to itself", name)
	}
	return out, d.File, nil
}

// visit pays for node and follows it if it is an alias. It reports false once the budget is spent.
func (d *decoder) visit(node *yaml.Node) (*yaml.Node, bool) {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	d.left -= nodeCost + len(node.Value)
	return node, d.left >= 0
}

func (d *decoder) badKey(key string, line int, text string) {
	d.badKeys = append(d.badKeys, located{Problem{key, text}, line})
}

func (d *decoder) badValue(key, text string) {
	d.badValues = append(d.badValues, located{Problem{key, text}, d.lines[key]})
}

func (d *decoder) value(key string, node *yaml.Node, out reflect.Value) {
	node, ok := d.visit(node)
	switch kind := out.Kind(); {
	case !ok:
	case node.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(node.Tag, "!!") || node.Tag == "!!binary":
		d.badValue(key, "has a YAML tag: remove it, or quote a value that starts with !")
	case kind == reflect.Struct || kind == reflect.Map:
		d.section(key, node, out)
	case kind == reflect.Slice:
		d.list(key, node, out)
	case isNull(node):
		d.badValue(key, "has no value: give it one, or remove the key")
	case node.Kind != yaml.ScalarNode:
		d.badValue(key, "must be a single value, not a list or a section; quote text that starts with [ or {")
	default:
		text, err := expand(node.Value, d.env)
		if err == nil && strings.TrimSpace(text) == "" && !slices.Contains(d.mayBeEmpty, key) {
			err = errors.New("is empty: give it a value, or remove the key")
		}
		if err == nil {
			err = setScalar(out, text)
		}
		if err != nil {
			d.badValue(key, err.Error())
		}
	}
}

func (d *decoder) list(key string, node *yaml.Node, out reflect.Value) {
	if node.Kind != yaml.SequenceNode {
		d.badValue(key, "must be a list: write [a, b], or [] for none")
		return
	}
	out.Set(reflect.MakeSlice(out.Type(), len(node.Content), len(node.Content)))
	for i := 0; i < len(node.Content) && d.left >= 0; i++ {
		item := Index(key, i)
		d.lines[item] = node.Content[i].Line
		d.value(item, node.Content[i], out.Index(i))
	}
}

func (d *decoder) section(section string, node *yaml.Node, out reflect.Value) {
	if isNull(node) { // its keys are commented out
		return
	}
	if node.Kind != yaml.MappingNode {
		d.badValue(section, "must be a section: indent lines of key: value under it, with a space after each colon")
		return
	}
	if out.Kind() == reflect.Map {
		out.Set(reflect.MakeMap(out.Type()))
	}
	d.entries(section, node, map[string]bool{}, func(name string, line int, value *yaml.Node) {
		key := Join(section, name)
		if out.Kind() == reflect.Map {
			item := reflect.New(out.Type().Elem()).Elem()
			d.lines[key] = line
			d.value(key, value, item)
			out.SetMapIndex(reflect.ValueOf(name), item)
			return
		}
		for field, target := range out.Fields() {
			if field.Tag.Get("yaml") == name {
				d.lines[key] = line
				d.value(key, value, target)
				return
			}
		}
		switch {
		case section == "" && strings.HasPrefix(name, "x-"):
		case node.Style&yaml.FlowStyle != 0 && isNull(value): // may be the tail of a password
			d.badKey(section, line, "has text that is not key: value; put a space after each colon, and quote values that hold a comma")
		default:
			d.badKey(key, line, "unknown key: "+suggest(name, out.Type()))
		}
	})
}

// entries yields a mapping's own entries and then those it merges with <<. The first of each name wins.
func (d *decoder) entries(section string, mapping *yaml.Node, taken map[string]bool, yield func(name string, line int, value *yaml.Node)) {
	var merged []*yaml.Node
	first := map[string]int{}
	for i := 0; i < len(mapping.Content); i += 2 {
		line, value := mapping.Content[i].Line, mapping.Content[i+1]
		name, ok := d.visit(mapping.Content[i])
		switch {
		case !ok:
			return
		case name.Kind != yaml.ScalarNode:
			d.badKey(section, line, "has a list or a section in place of a key: write key: value")
			continue
		case first[name.Value] != 0:
			d.badKey(Join(section, name.Value), line, fmt.Sprintf("duplicate key: keep this one or the one on line %d", first[name.Value]))
			continue
		case name.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = value.Content
		case name.Tag == "!!merge":
			merged = []*yaml.Node{value}
		case !taken[name.Value]:
			taken[name.Value] = true
			yield(name.Value, line, value)
		}
		first[name.Value] = line
	}
	for _, alias := range merged {
		source, ok := d.visit(alias)
		switch {
		case !ok:
			return
		case source.Kind != yaml.MappingNode:
			d.badKey(section, alias.Line, "<< can only merge sections: write <<: *anchor or <<: [*one, *other]")
		default:
			d.entries(section, source, taken, yield)
		}
	}
}
