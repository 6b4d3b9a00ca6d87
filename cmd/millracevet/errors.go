package main

import (
	"go/token"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"
)

// ignoresError reports whether the caller goes on as if the call had succeeded: it drops the error, or only logs it.
func ignoresError(call ssa.CallInstruction) bool {
	results := call.Common().Signature().Results()
	if results.Len() == 0 {
		return false
	}
	last := results.At(results.Len() - 1).Type()
	if isType(last, gormPkg, "DB") && targetOf(call).in(gormPkg) {
		return call.Value() == nil || len(usersOf(call.Value())) == 0
	}
	if !isError(last) {
		return false
	}
	if call.Value() == nil { // go or defer
		return true
	}
	if results.Len() == 1 {
		return onlyLogged(call.Value())
	}
	return !slices.ContainsFunc(usersOf(call.Value()), func(user ssa.Instruction) bool {
		result, ok := user.(*ssa.Extract)
		// The rows of pgx repeat the error of their query.
		return !ok || result.Index == results.Len()-1 && !onlyLogged(result) || isType(result.Type(), pgxPkg, "Rows") && len(usersOf(result)) > 0
	})
}

// onlyLogged reports whether nothing depends on an error but a log line, or a return of nil.
func onlyLogged(err ssa.Value) bool {
	return !slices.ContainsFunc(usersOf(err), func(user ssa.Instruction) bool {
		switch user := user.(type) {
		case *ssa.BinOp:
			return !isNil(user.Y) || slices.ContainsFunc(usersOf(user), func(branch ssa.Instruction) bool { return !shrugs(branch, user) })
		case *ssa.ChangeInterface, *ssa.MakeInterface, *ssa.Slice:
			return !onlyLogged(user.(ssa.Value))
		case *ssa.Store:
			element, ok := user.Addr.(*ssa.IndexAddr)
			return !ok || !isVarargs(element.X) || !onlyLogged(element.X)
		case *ssa.IndexAddr:
			return false
		case *ssa.Call:
			return !isLogging(targetOf(user))
		}
		return true
	})
}

// shrugs reports whether the branch for a failure does nothing but log, and then goes on or returns nil.
func shrugs(user ssa.Instruction, comparison *ssa.BinOp) bool {
	if _, ok := user.(*ssa.If); !ok || comparison.Op != token.NEQ {
		return false
	}
	failed := user.Block().Succs[0]
	return !slices.ContainsFunc(failed.Instrs, func(step ssa.Instruction) bool {
		switch step := step.(type) {
		case *ssa.Return:
			return !returnsNoError(step)
		case *ssa.Jump:
			return slices.ContainsFunc(failed.Succs[0].Instrs, func(next ssa.Instruction) bool { // a variable that remembers the failure
				variable, ok := next.(*ssa.Phi)
				return ok && variable.Comment != "rangeindex"
			})
		case *ssa.Store:
			element, ok := step.Addr.(*ssa.IndexAddr)
			return !ok || !isVarargs(element.X)
		case *ssa.Call:
			return !isLogging(targetOf(step))
		case ssa.Value:
			return false
		}
		return true
	})
}

func returnsNoError(end *ssa.Return) bool {
	n := len(end.Results)
	return n > 0 && isNil(end.Results[n-1]) && (n == 1 || isError(end.Results[n-1].Type()))
}

func isError(t types.Type) bool { return types.Identical(t, types.Universe.Lookup("error").Type()) }

func isLogging(to target) bool {
	return to.in("log/slog") || to.in("log", "fmt") && strings.HasPrefix(to.name, "Print")
}
