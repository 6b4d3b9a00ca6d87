package main

import (
	"fmt"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"
)

// An origin says where a value comes from: a root, and the fields that lead from there. A pointer has the origin of what it points at.
type origin struct {
	Root  root
	Index int    // of a parameter, an argument or a captured variable
	Name  string // of a global, or of what was made
	Path  string // such as ".repo.db"
	// Pool and Tx say that the value is known to be that, or to work on one.
	Pool, Tx bool
	// Inner says that it is a transaction or a savepoint that was begun on the value.
	Inner bool
}

type root int

const (
	unknown  root = iota
	param         // of the function that is looked at
	captured      // by that function
	argument      // of a function value, which is not called yet
	global
	made    // by a call that is not followed
	carried // by a context
)

// isHandlersTx is for an effect of a handler. A saga's handler has its transaction in a field.
func (o origin) isHandlersTx() bool {
	return o.Tx && !o.Inner && (o.Root == carried || o.Root == argument && (o.Path == "" || o.Path == ".Tx"))
}

// older reports whether the value was there before the handler was called, so that it cannot be the handler's transaction.
func (o origin) older() bool {
	return slices.Contains([]root{param, captured, global, made}, o.Root) && !o.Tx
}

func (o origin) inner() origin {
	o.Inner = true
	return o
}

// differs reports whether two routers are different ones. Two variables may hold the same, so they count only if they are declared side by side.
func (o origin) differs(other origin) bool {
	parent := func(path string) string { return path[:strings.LastIndex(path, ".")+1] }
	switch {
	case o == other || o.Root != other.Root || o.Root == unknown:
		return false
	case o.Index == other.Index && o.Name == other.Name:
		return parent(o.Path) == parent(other.Path)
	}
	return o.Path == "" && other.Path == "" && o.Root != captured
}

// bind replaces a root of the given kind by the value that a caller or a closure supplies.
func (c *checker) bind(o origin, kind root, values []ssa.Value) origin {
	if o.Root != kind {
		return o
	}
	if o.Index >= len(values) {
		return origin{}
	}
	bound := c.originOf(values[o.Index], o.Path)
	bound.Pool, bound.Tx, bound.Inner = bound.Pool || o.Pool, bound.Tx || o.Tx, bound.Inner || o.Inner
	return bound
}

// originOf returns the origin of the field of v that path names, or that of v itself.
func (c *checker) originOf(v ssa.Value, path string) origin {
	if c.following[v] > 2 {
		return origin{}
	}
	c.following[v]++
	defer func() { c.following[v]-- }()

	if path == "" {
		path = embeddedHandle(v.Type())
	}
	o := c.trace(v, path)
	if t := fieldType(v.Type(), path); t != nil {
		o.Pool, o.Tx = o.Pool || isPool(t), o.Tx || isTx(t)
	}
	return o
}

func (c *checker) trace(v ssa.Value, path string) origin {
	switch v := v.(type) {
	case *ssa.Parameter:
		return origin{Root: param, Index: slices.Index(v.Parent().Params, v), Path: path}
	case *ssa.FreeVar:
		if values, _ := storedIn(v); len(values) == 0 {
			return origin{Root: captured, Index: slices.Index(v.Parent().FreeVars, v), Path: path}
		}
	case *ssa.Global:
		return origin{Root: global, Name: v.String(), Path: path}
	case *ssa.Alloc:
		return c.originOfVariable(v, path)
	case *ssa.FieldAddr:
		return c.originOfField(v, v.X, v.Field, path)
	case *ssa.Field:
		return c.originOfField(v, v.X, v.Field, path)
	case *ssa.Phi:
		return c.commonOrigin(v.Edges, path)
	case *ssa.Call:
		return c.originOfResult(v, path)
	case *ssa.Extract:
		if v.Index == 0 {
			return c.originOf(v.Tuple, path)
		}
	case *ssa.UnOp:
		if v.Op == token.MUL {
			return c.originOf(v.X, path)
		}
	case *ssa.MakeInterface, *ssa.ChangeInterface, *ssa.ChangeType, *ssa.TypeAssert:
		return c.originOf(*v.(ssa.Instruction).Operands(nil)[0], path)
	}
	return origin{}
}

func (c *checker) originOfField(v ssa.Instruction, of ssa.Value, index int, path string) origin {
	fields := fieldsOf(of.Type())
	if fields == nil {
		return origin{}
	}
	// A field that the function sets may hold the transaction by now.
	if _, local := of.(*ssa.Alloc); !local && setsField(v.Parent(), fields.Field(index)) {
		return origin{}
	}
	return c.originOf(of, "."+fields.Field(index).Name()+path)
}

func (c *checker) originOfVariable(v *ssa.Alloc, path string) origin {
	values, shared := storedIn(v)
	if shared {
		return origin{}
	}
	var ofField []ssa.Value
	var rest string
	for _, user := range usersOf(v) {
		if field, ok := user.(*ssa.FieldAddr); ok && fieldsOf(v.Type()) != nil {
			if after, ok := strings.CutPrefix(path+".", "."+fieldsOf(v.Type()).Field(field.Field).Name()+"."); ok {
				stored, _ := storedIn(field)
				ofField, rest = append(ofField, stored...), strings.TrimSuffix("."+after, ".")
			}
		}
	}
	switch {
	case len(ofField) == 0:
		return c.commonOrigin(values, path)
	case len(values) == 0:
		return c.commonOrigin(ofField, rest)
	}
	return origin{}
}

// commonOrigin returns the origin that all the values have, if they agree.
func (c *checker) commonOrigin(values []ssa.Value, path string) (common origin) {
	for i, v := range slices.DeleteFunc(slices.Clone(values), isNil) {
		if o := c.originOf(v, path); i == 0 {
			common = o
		} else if o != common {
			return origin{}
		}
	}
	return common
}

func (c *checker) originOfResult(call *ssa.Call, path string) origin {
	to := targetOf(call)
	switch {
	case to.in(storePkg, pgxrouterPkg) && to.name == "TxFrom":
		return origin{Root: carried, Tx: true}
	case to.in(routerPkg, pgxrouterPkg) && to.name == "New": // routers on one database share their transactions
		return origin{Root: made, Name: fmt.Sprint(c.originOf(to.args[2], ""))}
	case to.in(pgxrouterPkg) && to.name == "Tx", to.in(sagaPkg) && to.named("New", "On"):
		return c.originOf(to.args[0], "")
	case to.in(gormPkg) && to.name == "Open", to.in(sqlPkg) && to.named("Open", "OpenDB"), to.in(pgxpoolPkg) && to.named("New", "NewWithConfig"):
		return origin{Root: made, Name: c.Fset.Position(call.Pos()).String()}
	case to.in(gormPkg) && setsConnPool(call.Parent()):
		return origin{}
	case isLayer(to.pkg) && to.recv != nil && strings.Contains(to.name, "Begin"):
		return c.originOf(to.recv, "").inner()
	case isLayer(to.pkg) && to.recv != nil: // a statement, a row or a session works on what made it
		return c.originOf(to.recv, "")
	}
	if from, ok := c.summarize(to.fn).Results[path]; ok && from.Root != captured {
		return c.bind(from, param, to.args)
	}
	// Nothing is known of the result, unless it must be the transaction that went in, as with a helper for GORM.
	if i := slices.IndexFunc(to.args, func(arg ssa.Value) bool { return isTx(arg.Type()) }); i >= 0 && isType(call.Type(), gormPkg, "DB") {
		return c.originOf(to.args[i], "")
	}
	return origin{}
}

// embeddedHandle returns the path to the pool or the transaction whose methods t has by embedding, or "".
func embeddedHandle(t types.Type) (path string) {
	for _, name := range []string{"ExecContext", "Exec"} {
		method, index, _ := types.LookupFieldOrMethod(pointee(t), true, nil, name)
		if _, ok := method.(*types.Func); !ok {
			continue
		}
		for _, i := range index[:len(index)-1] {
			field := fieldsOf(t).Field(i)
			path, t = path+"."+field.Name(), field.Type()
		}
		break
	}
	return path
}

// handlesIn returns the paths within t that can lead to a database or a router.
func handlesIn(t types.Type) (paths []string) {
	if isHandle(t) {
		paths = append(paths, "")
	}
	if fields := fieldsOf(t); fields != nil {
		for field := range fields.Fields() {
			if isHandle(field.Type()) {
				paths = append(paths, "."+field.Name())
			}
		}
	}
	return paths
}
