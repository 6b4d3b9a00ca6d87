package yamlconf

import (
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// YAML writes a struct as [Decode] reads it, leaving out zero fields.
func YAML[T any](value T) string { return write(encode(reflect.ValueOf(value))) }

// Line is [YAML] on one line.
func Line[T any](value T) string {
	node := encode(reflect.ValueOf(value))
	node.Style = yaml.FlowStyle
	return strings.TrimSpace(write(node))
}

// JSON is [YAML] as JSON.
func JSON[T any](value T) ([]byte, error) {
	var tree map[string]any
	if err := encode(reflect.ValueOf(value)).Decode(&tree); err != nil {
		return nil, err
	}
	return json.Marshal(tree)
}

func write(node *yaml.Node) string {
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := encoder.Encode(node); err != nil {
		return "# " + err.Error()
	}
	return text.String()
}

func encode(value reflect.Value) *yaml.Node {
	node := &yaml.Node{Kind: yaml.MappingNode}
	switch kind := value.Kind(); kind {
	case reflect.Struct:
		for field, item := range value.Fields() {
			if !item.IsZero() {
				node.Content = append(node.Content, textNode(field.Tag.Get("yaml")), encode(item))
			}
		}
	case reflect.Map:
		names := value.MapKeys()
		slices.SortFunc(names, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
		for _, name := range names {
			node.Content = append(node.Content, textNode(name.String()), encode(value.MapIndex(name)))
		}
	case reflect.Slice:
		node.Kind, node.Style = yaml.SequenceNode, yaml.FlowStyle
		for i := range value.Len() {
			node.Content = append(node.Content, encode(value.Index(i)))
		}
	default:
		return encodeScalar(value)
	}
	return node
}

func encodeScalar(value reflect.Value) *yaml.Node {
	switch scalar := value.Interface().(type) {
	case string:
		return textNode(strings.ReplaceAll(scalar, "${", "$${"))
	case time.Duration:
		return textNode(FormatDuration(scalar))
	case encoding.TextMarshaler:
		if text, err := scalar.MarshalText(); err == nil {
			return textNode(string(text))
		}
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprint(value)}
}

func textNode(text string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: strings.ToValidUTF8(text, "\uFFFD")}
	if strings.ContainsAny(text, "\n\u0085\u2028\u2029") || text == "<<" {
		node.Style = yaml.DoubleQuotedStyle
	}
	return node
}
