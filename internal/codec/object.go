package codec

import (
	"bytes"
	"reflect"
	"strings"
)

// object reads the members of an open object into a struct.
func (d *decoder) object(n *node, v reflect.Value) *Error {
	seen := make([]bool, 64) // a constant size stays on the stack
	if len(n.fields) > len(seen) {
		seen = make([]bool, len(n.fields))
	}
	known, unknown := 0, make([]int, 0, 32) // the positions of the unknown keys
	for i := -1; d.more(); {
		at := d.pos
		key, _ := unquote(d.raw()) // a key that is no text is nil, which no field has
		next := n.find(key, i+1)
		if next < 0 {
			unknown = append(unknown, at)
			d.raw()
			continue
		}
		i = next
		f, start := &n.fields[i], d.pos
		if seen[i] {
			if err := d.again(f, f.in(v)); err != nil {
				return err.inField(f.name)
			}
			continue
		}
		if err := d.field(f, f.in(v)); err != nil {
			return err.inField(f.name)
		}
		seen[i], known = true, known+1
		if d.sawExtra && d.depth == 1 {
			d.keepExtra(f.name, start)
		}
	}
	d.sawExtra = d.sawExtra || d.state && !d.computed && len(unknown) > 0 && d.depth > 1
	if known < len(n.fields) && (len(unknown) > 0 || known == 0 && !d.state) {
		return d.judge(n, seen, known == 0, unknown)
	}
	return nil
}

func (d *decoder) field(f *field, v reflect.Value) *Error {
	if f.quoted {
		return d.quoted(f.node, v, f.optional)
	}
	return d.value(f.node, v, f.optional)
}

// again reads a field that the object has given before.
func (d *decoder) again(f *field, first reflect.Value) *Error {
	second := reflect.New(f.typ).Elem()
	if err := d.field(f, second); err != nil {
		return err
	}
	if !first.CanInterface() || d.conflict(first.Interface(), second.Interface()) {
		return twiceError()
	}
	return nil
}

// keepExtra notes the member of the outermost object that began at start.
func (d *decoder) keepExtra(member string, start int) {
	d.extras, d.sawExtra = append(d.extras, Extra{member, (&scanner{d.data, start}).raw()}), false
}

// judge decides about an object that lacks some fields, and that has unknown ones or is empty.
func (d *decoder) judge(n *node, seen []bool, noneKnown bool, unknown []int) *Error {
	const match = "make the type and its json tags match the producer's, or convert with an upcaster"
	var lacks, names []string
	for i := range n.fields {
		if !seen[i] && !n.fields[i].optional {
			lacks = append(lacks, n.fields[i].name)
		}
	}
	for _, at := range unknown {
		s := scanner{d.data, at}
		key, _ := unquote(s.raw())
		if lacks != nil {
			if names = append(names, string(key)); len(names) > maxNames {
				break
			}
			continue
		}
		// Even an optional field is not just absent, if the object has it in another spelling, or only in a wrapper.
		for i := range n.fields {
			if name := n.fields[i].name; !seen[i] && (sameWords(key, name) || noneKnown && hasMember(s, name)) {
				return &Error{lacks: []string{name}, unknown: []string{string(key)}, problem: match + ". If the unknown field means something else, add it to the type"}
			}
		}
	}
	if lacks == nil {
		return nil
	}
	return &Error{lacks: lacks, unknown: names, problem: match + ". If a field is optional, make it a pointer or tag it omitzero"}
}

// sameWords reports whether two names differ only as amount_cents, amount-cents and amountCents do.
func sameWords(key []byte, name string) bool {
	for {
		key, name = bytes.TrimLeft(key, "_-"), strings.TrimLeft(name, "_-")
		if len(key) == 0 || name == "" {
			return len(key) == len(name)
		}
		if key[0]|0x20 != name[0]|0x20 { // the bit that makes a letter small
			return false
		}
		key, name = key[1:], name[1:]
	}
}

// hasMember reports whether the next value is an object with such a member.
func hasMember(s scanner, name string) bool {
	if s.peek() != '{' {
		return false
	}
	for s.pos++; s.more(); s.raw() {
		if key, _ := unquote(s.raw()); sameWords(key, name) {
			return true
		}
	}
	return false
}
