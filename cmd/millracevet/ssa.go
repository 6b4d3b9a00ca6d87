package main

import (
	"go/types"
	"iter"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"
)

// A target is what a call calls. For a call of a function value, it has only args.
type target struct {
	pkg  *types.Package
	name string
	fn   *ssa.Function // nil for a method of an interface
	recv ssa.Value
	args []ssa.Value // with the receiver first
}

func targetOf(instruction ssa.CallInstruction) target {
	call := instruction.Common()
	if call.IsInvoke() {
		return target{pkg: call.Method.Pkg(), name: call.Method.Name(), recv: call.Value, args: append([]ssa.Value{call.Value}, call.Args...)}
	}
	to := target{fn: call.StaticCallee(), args: call.Args}
	if to.fn != nil && to.fn.Object() != nil && len(to.fn.FreeVars) == 0 {
		to.pkg, to.name = to.fn.Object().Pkg(), to.fn.Object().Name()
		if to.fn.Signature.Recv() != nil {
			to.recv = call.Args[0]
		}
	}
	return to
}

func (t target) in(packages ...string) bool {
	return t.pkg != nil && slices.Contains(packages, t.pkg.Path())
}

func (t target) named(names ...string) bool { return slices.Contains(names, t.name) }

func (t target) String() string {
	switch {
	case t.name == "":
		return "this call"
	case t.recv == nil || typeName(t.recv.Type()) == "":
		return t.name
	}
	return typeName(t.recv.Type()) + "." + t.name
}

func instructions(fn *ssa.Function) iter.Seq[ssa.Instruction] {
	return func(yield func(ssa.Instruction) bool) {
		for _, block := range fn.Blocks {
			for _, instruction := range block.Instrs {
				if !yield(instruction) {
					return
				}
			}
		}
	}
}

func calls(fn *ssa.Function) iter.Seq[ssa.CallInstruction] {
	return func(yield func(ssa.CallInstruction) bool) {
		for instruction := range instructions(fn) {
			if call, ok := instruction.(ssa.CallInstruction); ok && !yield(call) {
				return
			}
		}
	}
}

func usersOf(v ssa.Value) []ssa.Instruction {
	if v == nil || v.Referrers() == nil {
		return nil
	}
	return *v.Referrers()
}

// storedIn returns what a function assigns to a variable. Shared says that a closure may assign to it too.
func storedIn(variable ssa.Value) (values []ssa.Value, shared bool) {
	for _, user := range usersOf(variable) {
		switch user := user.(type) {
		case *ssa.Store:
			if user.Addr == variable {
				values = append(values, user.Val)
			}
		case *ssa.MakeClosure:
			inner, deeper := storedIn(user.Fn.(*ssa.Function).FreeVars[slices.Index(user.Bindings, variable)])
			shared = shared || deeper || len(inner) > 0
		}
	}
	return values, shared
}

func setsField(fn *ssa.Function, field *types.Var) bool {
	return storesInField(fn, func(stored *types.Var) bool { return stored == field })
}

func storesInField(fn *ssa.Function, matches func(*types.Var) bool) bool {
	for instruction := range instructions(fn) {
		if store, ok := instruction.(*ssa.Store); ok {
			if field, ok := store.Addr.(*ssa.FieldAddr); ok && fieldsOf(field.X.Type()) != nil && matches(fieldsOf(field.X.Type()).Field(field.Field)) {
				return true
			}
		}
	}
	return false
}

// elements returns the values of a slice that is written out in the call.
func elements(list ssa.Value) (values []ssa.Value, known bool) {
	slice, ok := list.(*ssa.Slice)
	if !ok || !isVarargs(slice.X) {
		return nil, isNil(list)
	}
	for _, user := range usersOf(slice.X) {
		if element, ok := user.(*ssa.IndexAddr); ok {
			stored, _ := storedIn(element)
			values = append(values, stored...)
		}
	}
	return values, true
}

func isVarargs(v ssa.Value) bool {
	array, ok := v.(*ssa.Alloc)
	return ok && array.Comment == "varargs"
}

func isNil(v ssa.Value) bool {
	constant, ok := v.(*ssa.Const)
	return ok && constant.IsNil()
}

func isLiteral(v ssa.Value) bool {
	if closure, ok := v.(*ssa.MakeClosure); ok {
		v = closure.Fn
	}
	fn, ok := v.(*ssa.Function)
	return ok && fn.Parent() != nil
}

func pointee(t types.Type) types.Type {
	if pointer, ok := types.Unalias(t).(*types.Pointer); ok {
		return pointee(pointer.Elem())
	}
	return types.Unalias(t)
}

func typeName(t types.Type) string {
	if named, ok := pointee(t).(*types.Named); ok {
		return named.Obj().Name()
	}
	return ""
}

// isType reports whether t is one of the named types, or a pointer to it.
func isType(t types.Type, pkg string, names ...string) bool {
	named, ok := pointee(t).(*types.Named)
	return ok && named.Obj().Pkg() != nil && named.Obj().Pkg().Path() == pkg && slices.Contains(names, named.Obj().Name())
}

func hasMethod(t types.Type, name string) bool {
	found, _, _ := types.LookupFieldOrMethod(pointee(t), true, nil, name)
	_, ok := found.(*types.Func)
	return ok
}

// fieldsOf returns nil unless t is a struct, or a pointer to one.
func fieldsOf(t types.Type) *types.Struct {
	fields, _ := pointee(t).Underlying().(*types.Struct)
	return fields
}

// fieldType returns the type at the end of a path, or nil.
func fieldType(t types.Type, path string) types.Type {
	for _, name := range strings.Split(path, ".")[1:] {
		fields := fieldsOf(t)
		if fields == nil {
			return nil
		}
		all := slices.Collect(fields.Fields())
		i := slices.IndexFunc(all, func(field *types.Var) bool { return field.Name() == name })
		if i < 0 {
			return nil
		}
		t = all[i].Type()
	}
	return t
}
