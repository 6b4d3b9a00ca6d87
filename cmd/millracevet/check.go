package main

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/ssa"
)

// A checker checks one package.
type checker struct {
	*analysis.Pass
	summaries map[*ssa.Function]*summary
	ignored   map[line]bool
	reported  map[finding]bool
	following map[ssa.Value]int // bounds the walk through values that refer to each other
}

type line struct {
	file   string
	number int
}

type finding struct {
	pos  token.Pos
	kind kind
}

// run builds the SSA form itself. The analyzer buildssa would do that for every dependency, and most never touch a database.
func run(pass *analysis.Pass) (any, error) {
	if isLayer(pass.Pkg) || !slices.ContainsFunc(pass.Pkg.Imports(), reachesDatabase) && len(pass.AllObjectFacts()) == 0 {
		return nil, nil
	}
	program := ssa.NewProgram(pass.Fset, 0)
	for _, imported := range pass.Pkg.Imports() {
		program.CreatePackage(imported, nil, nil, true)
	}
	pkg := program.CreatePackage(pass.Pkg, pass.Files, pass.TypesInfo, false)
	pkg.Build()

	c := &checker{pass, map[*ssa.Function]*summary{}, map[line]bool{}, map[finding]bool{}, map[ssa.Value]int{}}
	for _, file := range pass.Files {
		c.readDirectives(file)
	}
	c.check(pkg.Func("init"))
	for _, file := range pass.Files {
		for _, decl := range file.Decls {
			if decl, ok := decl.(*ast.FuncDecl); ok {
				object := pass.TypesInfo.Defs[decl.Name].(*types.Func)
				if s := c.check(program.FuncValue(object)); !s.empty() && !isLibrary(pass.Pkg) {
					pass.ExportObjectFact(object, s)
				}
			}
		}
	}
	return nil, nil
}

// check reports the mistakes of the handlers that fn registers.
func (c *checker) check(fn *ssa.Function) *summary {
	for call := range calls(fn) {
		for _, handler := range c.handlersIn(call) {
			for _, e := range c.effectsOf(handler) {
				if !e.pos.IsValid() { // the handler is in another package
					e.pos, e.far = call.Pos(), true
				}
				if e.far && e.Place != "" {
					e.Call += " at " + e.Place
				}
				found := finding{e.pos, e.Kind}
				if advice := c.judge(e, call); advice != "" && !c.reported[found] && !c.ignores(call.Pos()) {
					c.reported[found] = true
					c.Reportf(e.pos, "%s %s", e.Call, advice)
				}
			}
		}
	}
	for _, closure := range fn.AnonFuncs {
		c.check(closure)
	}
	return c.summarize(fn)
}

// judge says what is wrong with an effect of a handler, and what to write instead. It returns "" if nothing is.
func (c *checker) judge(e effect, registration ssa.CallInstruction) string {
	const twice = "so it happens again on a retry: "
	switch {
	case e.Kind == writes && e.On.Pool:
		return "writes through a pool, outside the handler's transaction, " + twice + "call it on tx, or use HandleExternal for another database"
	case e.Kind == writesSqlc && (e.On.Pool || e.On.older() && !c.mayWrapPool()):
		return "writes outside the handler's transaction, " + twice + "call it on queries.WithTx(tx)"
	case e.Kind == writesGORM && e.On.older() && !c.mayWrapPool():
		return "writes outside the handler's transaction, " + twice + "use a session whose Statement.ConnPool is tx"
	case e.Kind == ends && e.On.isHandlersTx():
		return "ends the handler's transaction: remove it, and return nil to commit or an error to roll back"
	case e.Kind == dropsError && e.On.isHandlersTx():
		return "can fail, and its error is ignored, so the message can count as handled without this work: return the error"
	case e.Kind == sends && e.On.differs(c.routerOf(registration)):
		return "goes to another router, outside the handler's transaction, " + twice + "use Publish with the handler's own router and tx"
	case e.Kind == sendsDetached:
		return "has a context without the handler's transaction, " + twice + "pass the handler's ctx, or use Publish with tx"
	}
	return ""
}

// handlersIn returns the arguments that a call registers as transactional handlers.
func (c *checker) handlersIn(call ssa.CallInstruction) (handlers []ssa.Value) {
	to, args := targetOf(call), call.Common().Args
	for i, arg := range args {
		_, isFunc := arg.Type().Underlying().(*types.Signature)
		switch {
		case !isFunc:
		case to.in(routerPkg) && to.name == "HandleRaw":
			if keepsTransaction(args[len(args)-1]) {
				handlers = append(handlers, arg)
			}
		case to.in(routerPkg, pgxrouterPkg, sagaPkg, poisonPkg) && token.IsExported(to.name) && takesTx(arg.Type()), slices.Contains(c.summarize(to.fn).Registers, i):
			handlers = append(handlers, arg)
		}
	}
	return handlers
}

// keepsTransaction reports whether the options of a raw handler are all known, and leave it its transaction.
func keepsTransaction(options ssa.Value) bool {
	list, known := elements(options)
	return known && !slices.ContainsFunc(list, func(option ssa.Value) bool {
		call, ok := option.(*ssa.Call)
		return !ok || !targetOf(call).in(routerPkg) || targetOf(call).named("External", "DedupWith", "ReplaceChain")
	})
}

// routerOf returns the router of the handlers that a call registers. An option or a case has the router of the call that takes it.
func (c *checker) routerOf(user ssa.Instruction) origin {
	var next ssa.Value
	switch user := user.(type) {
	case *ssa.Call:
		for _, arg := range user.Call.Args {
			if isType(arg.Type(), routerPkg, "Router") || isType(arg.Type(), sagaPkg, "Saga", "Handler") {
				return c.originOf(arg, "")
			}
		}
		next = user
	case *ssa.Store:
		if element, ok := user.Addr.(*ssa.IndexAddr); ok {
			next = element.X
		}
	case *ssa.Slice:
		next = user
	}
	for _, user := range usersOf(next) {
		if router := c.routerOf(user); router.Root != unknown {
			return router
		}
	}
	return origin{}
}

// mayWrapPool reports whether the program has a connection type of its own. That may take the transaction from the context.
func (c *checker) mayWrapPool() bool {
	for _, pkg := range append([]*types.Package{c.Pkg}, c.Pkg.Imports()...) {
		if isLayer(pkg) || isLibrary(pkg) {
			continue
		}
		for _, name := range pkg.Scope().Names() {
			if t, ok := pkg.Scope().Lookup(name).Type().(*types.Named); ok {
				for method := range t.Methods() {
					if results := method.Signature().Results(); results.Len() == 2 && isExecResult(results.At(0).Type()) && strings.HasPrefix(method.Name(), "Exec") {
						return true
					}
				}
			}
		}
	}
	return false
}

const directive = "//millracevet:ignore"

// readDirectives notes the lines that may misuse a transaction.
func (c *checker) readDirectives(file *ast.File) {
	code := map[line]bool{}
	for node := range ast.Preorder(file) {
		switch node.(type) {
		case *ast.Comment, *ast.CommentGroup:
		default:
			code[c.lineOf(node.Pos())] = true
		}
	}
	for _, group := range file.Comments {
		for _, comment := range group.List {
			reason, ok := strings.CutPrefix(comment.Text, directive)
			if !ok {
				continue
			}
			if strings.TrimSpace(reason) == "" {
				c.Reportf(comment.Pos(), "%s needs a reason: write it after the directive", directive)
			}
			at := c.lineOf(comment.Pos())
			if !code[at] {
				at.number = c.lineOf(group.End()).number + 1
			}
			c.ignored[at] = true
		}
	}
}

func (c *checker) ignores(pos token.Pos) bool { return c.ignored[c.lineOf(pos)] }

func (c *checker) lineOf(pos token.Pos) line {
	at := c.Fset.Position(pos)
	return line{at.Filename, at.Line}
}
