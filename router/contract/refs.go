package contract

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/millrace-go/millrace/internal/codec"
)

// Schemas are compared as graphs, which may have cycles. In the file they are trees with references.

// withParts returns a copy of s, in which each schema that it holds is replaced.
func withParts(s *codec.Schema, replace func(*codec.Schema) *codec.Schema) *codec.Schema {
	c := *s
	c.Properties, c.AnyOf = maps.Clone(s.Properties), slices.Clone(s.AnyOf)
	for _, name := range slices.Sorted(maps.Keys(c.Properties)) {
		c.Properties[name] = replace(c.Properties[name])
	}
	for i := range c.AnyOf {
		c.AnyOf[i] = replace(c.AnyOf[i])
	}
	for _, part := range []**codec.Schema{&c.Items, &c.PropertyNames, &c.AdditionalProperties, &c.Quoted} {
		if *part != nil {
			*part = replace(*part)
		}
	}
	return &c
}

// flatten returns the tree that stands at an address in the file. A named schema that comes twice becomes a definition.
func flatten(root *codec.Schema, address string) *codec.Schema {
	if root == nil {
		return nil
	}
	uses := map[*codec.Schema]int{}
	var count, tree func(*codec.Schema) *codec.Schema
	count = func(s *codec.Schema) *codec.Schema {
		if uses[s]++; uses[s] == 1 || s.Name == "" {
			withParts(s, count)
		}
		return s
	}
	count(root)

	names, definitions := map[*codec.Schema]string{}, map[string]*codec.Schema{}
	tree = func(s *codec.Schema) *codec.Schema {
		if s.Name == "" || uses[s] == 1 {
			return mergeNull(withParts(s, tree))
		}
		if names[s] == "" {
			name := keyOf(s.Name)
			for definitions[name] != nil { // two packages may use one name
				name += "_"
			}
			names[s], definitions[name] = name, s
			definitions[name] = withParts(s, tree)
		}
		return &codec.Schema{Ref: address + "/definitions/" + names[s]}
	}
	flat := tree(root)
	if flat.Ref != "" { // a reference can have nothing beside it
		flat = withParts(root, tree)
	}
	flat.Definitions = definitions
	return flat
}

// mergeNull writes a pointer in the short form, if it can.
func mergeNull(s *codec.Schema) *codec.Schema {
	if s.AnyOf == nil || len(s.AnyOf[0].Type) == 0 {
		return s
	}
	s.AnyOf[0].Type = codec.Types{s.AnyOf[0].Type[0], "null"}
	return s.AnyOf[0]
}

// link undoes flatten.
func link(root *codec.Schema) (_ *codec.Schema, err error) {
	if root == nil {
		return nil, nil //nolint:nilnil // a message need not have a schema
	}
	linked := map[string]*codec.Schema{}
	var graph func(*codec.Schema) *codec.Schema
	graph = func(s *codec.Schema) *codec.Schema {
		switch {
		case s == nil, s.AnyOf != nil && len(s.AnyOf) != 2:
			err = errors.New("a part of its schema is missing: restore the file")
			return &codec.Schema{}
		case s.Ref == "":
			return withParts(s, graph)
		}
		name := path.Base(s.Ref)
		if linked[name] == nil {
			linked[name] = &codec.Schema{}
			if definition := root.Definitions[name]; definition == nil {
				err = fmt.Errorf("%s leads nowhere: restore the file", s.Ref)
			} else {
				*linked[name] = *graph(definition)
				linked[name].Name = name
			}
		}
		return linked[name]
	}
	whole := graph(root)
	whole.Definitions = nil
	return whole, err
}
