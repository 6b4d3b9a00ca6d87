package main

import (
	"fmt"
	"go/token"
	"go/types"
	"path/filepath"
	"slices"

	"golang.org/x/tools/go/ssa"
)

// A summary is what a function does to databases and routers, in terms of its parameters. Importing packages get it as a fact.
type summary struct {
	Effects []effect
	// Returned has the effects of the function that it returns.
	Returned []effect
	// Results has the origin of its first result under "", and those of that result's fields under their paths.
	Results map[string]origin
	// Registers has the parameters that it registers as transactional handlers.
	Registers []int
}

// AFact makes it a fact.
func (*summary) AFact() {}

func (s *summary) empty() bool {
	return len(s.Effects)+len(s.Returned)+len(s.Results)+len(s.Registers) == 0
}

// An effect is a call that may be a mistake. That depends on what it is made on, which often only a caller knows.
type effect struct {
	Kind  kind
	On    origin
	Call  string // such as "DB.Exec"
	Place string // its file and line

	far bool      // the call is not at pos, but in a helper
	pos token.Pos // the statement of the summarized function that leads to the call. A fact has none.
}

type kind int

const (
	writes kind = iota
	writesSqlc
	writesGORM
	begins
	ends
	canFail // any statement
	dropsError
	sends
	sendsDetached
)

// maxEffects keeps the summaries of a large program small.
const maxEffects = 200

// summarize returns an empty summary for nil. Within a recursion it returns what is known so far.
func (c *checker) summarize(fn *ssa.Function) *summary {
	if fn != nil && fn.Origin() != nil {
		fn = fn.Origin()
	}
	if s := c.summaries[fn]; s != nil {
		return s
	}
	s := new(summary)
	switch c.summaries[fn] = s; {
	case fn == nil:
	case len(fn.Blocks) > 0:
		c.summarizeCalls(fn, s)
		c.summarizeResult(fn, s)
	case fn.Object() != nil:
		c.ImportObjectFact(fn.Object(), s)
	}
	return s
}

func (c *checker) summarizeCalls(fn *ssa.Function, s *summary) {
	recovers := setsSavepoint(fn)
	for call := range calls(fn) {
		for _, handler := range c.handlersIn(call) {
			if from := c.originOf(handler, ""); from.Root == param && from.Path == "" {
				s.Registers = append(s.Registers, from.Index)
			}
		}
		if c.ignores(call.Pos()) || c.ignores(fn.Pos()) || c.mayLackTx(call.Block()) {
			continue
		}
		for _, e := range c.effectsOfCall(call) {
			pointless := e.On == origin{} && e.Kind != sendsDetached || recovers && (e.Kind == canFail || e.Kind == dropsError)
			if !pointless && len(s.Effects) < maxEffects && !slices.Contains(s.Effects, e) {
				s.Effects = append(s.Effects, e)
			}
		}
	}
}

func (c *checker) summarizeResult(fn *ssa.Function, s *summary) {
	var results []ssa.Value
	for _, block := range fn.Blocks {
		if end, ok := block.Instrs[len(block.Instrs)-1].(*ssa.Return); ok && len(end.Results) > 0 && !isNil(end.Results[0]) {
			results = append(results, end.Results[0])
		}
	}
	if len(results) == 0 {
		return
	}
	for _, result := range results {
		if _, isFunc := result.Type().Underlying().(*types.Signature); isFunc && !c.ignores(fn.Pos()) {
			s.Returned = append(s.Returned, c.effectsOf(result)...)
		}
	}
	s.Results = map[string]origin{}
	for _, path := range handlesIn(results[0].Type()) {
		if from := c.commonOrigin(results, path); from != (origin{}) && from.Root != made {
			s.Results[path] = from
		}
	}
}

// effectsOfCall returns the effects of a call, in terms of the function that makes it.
func (c *checker) effectsOfCall(call ssa.CallInstruction) []effect {
	to := targetOf(call)
	effects := c.knownEffects(call)
	for i := range effects {
		effects[i] = c.at(call, effects[i].Kind, effects[i].On)
	}
	if len(effects) == 0 && !call.Common().IsInvoke() {
		for _, e := range c.effectsOf(call.Common().Value) {
			e.On = c.bind(e.On, argument, to.args)
			switch {
			case e.Kind == writes && to.isSqlc():
				e = c.at(call, writesSqlc, e.On)
			case call.Pos().IsValid() && !isLiteral(call.Common().Value):
				e.pos, e.far = call.Pos(), true
			}
			effects = append(effects, e)
		}
	}
	for _, e := range effects {
		if e.Kind == canFail && ignoresError(call) {
			effects = append(effects, c.at(call, dropsError, e.On))
		}
	}
	return append(effects, c.effectsOfCallbacks(call, effects)...)
}

func (c *checker) at(call ssa.CallInstruction, k kind, on origin) effect {
	e := effect{Kind: k, On: on, Call: targetOf(call).String(), pos: call.Pos()}
	if at := c.lineOf(e.pos); e.pos.IsValid() { // the call inside a method value has no place
		e.Place = fmt.Sprintf("%s:%d", filepath.Base(at.file), at.number)
	}
	return e
}

// effectsOfCallbacks takes the function literals among the arguments as called, as by a helper for retries or for transactions.
func (c *checker) effectsOfCallbacks(call ssa.CallInstruction, ofCall []effect) (effects []effect) {
	var begun origin
	if i := slices.IndexFunc(ofCall, func(e effect) bool { return e.Kind == begins }); i >= 0 && !ofCall[i].On.Tx {
		begun = ofCall[i].On.inner()
	}
	if isLibrary(targetOf(call).pkg) { // it runs them later
		return nil
	}
	for _, arg := range call.Common().Args {
		if !isLiteral(arg) {
			continue
		}
		for _, e := range c.effectsOf(arg) {
			if e.On.Root == argument {
				switch {
				case e.Kind == writesGORM:
					e.On = begun
				case e.On.Tx:
					e.On = origin{Pool: begun.Pool}
				default:
					e.On = origin{Pool: e.On.Pool}
				}
			}
			effects = append(effects, e)
		}
	}
	return effects
}

// effectsOf returns the effects of calling a function value. Its own parameters are roots of the kind argument.
func (c *checker) effectsOf(v ssa.Value) (effects []effect) {
	if c.following[v] > 0 {
		return nil
	}
	c.following[v]++
	defer func() { c.following[v]-- }()

	switch v := v.(type) {
	case *ssa.Function:
		for _, e := range c.summarize(v).Effects {
			if e.On.Root == param {
				e.On.Root = argument
			}
			effects = append(effects, e)
		}
	case *ssa.MakeClosure:
		for _, e := range c.effectsOf(v.Fn) {
			e.On = c.bind(e.On, captured, v.Bindings)
			effects = append(effects, e)
		}
	case *ssa.Call: // it makes a handler, or wraps one
		for _, e := range c.summarize(v.Call.StaticCallee()).Returned {
			e.On = c.bind(e.On, param, v.Call.Args)
			if closure, ok := v.Call.Value.(*ssa.MakeClosure); ok && e.On.Root == captured {
				e.On = c.bind(e.On, captured, closure.Bindings)
			}
			effects = append(effects, e)
		}
		for _, arg := range v.Call.Args {
			if takesTx(arg.Type()) && takesTx(v.Type()) {
				effects = append(effects, c.effectsOf(arg)...)
			}
		}
	case *ssa.Phi:
		for _, edge := range v.Edges {
			effects = append(effects, c.effectsOf(edge)...)
		}
	case *ssa.ChangeType:
		return c.effectsOf(v.X)
	case *ssa.UnOp:
		if values, _ := storedIn(v.X); v.Op == token.MUL && len(values) == 1 {
			return c.effectsOf(values[0])
		}
	}
	return effects
}

// mayLackTx reports whether a block may run only when there is no transaction, as in a helper that works with and without one.
func (c *checker) mayLackTx(block *ssa.BasicBlock) bool {
	for ; block.Idom() != nil; block = block.Idom() {
		above := block.Idom()
		branch, ok := above.Instrs[len(above.Instrs)-1].(*ssa.If)
		if !ok || len(block.Preds) != 1 {
			continue
		}
		holds := above.Succs[0] == block
		switch cond := branch.Cond.(type) {
		case *ssa.BinOp:
			if (isTx(cond.X.Type()) || isTx(cond.Y.Type())) && holds == (cond.Op == token.EQL) {
				return true
			}
		case *ssa.Extract:
			if isTx(cond.Tuple.Type().(*types.Tuple).At(0).Type()) && !holds {
				return true
			}
		case *ssa.Parameter: // a flag
			return true
		case *ssa.Call:
			if args := cond.Call.Args; len(args) > 0 && isType(args[len(args)-1].Type(), "context", "Context") {
				return true
			}
		}
	}
	return false
}
