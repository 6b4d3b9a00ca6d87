package main

import (
	"go/constant"
	"go/types"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"
)

// This file has what the checker knows of Millrace and of database libraries. It does not look inside their functions.

const (
	millrace     = "github.com/millrace-go/millrace/"
	routerPkg    = millrace + "router"
	pgxrouterPkg = millrace + "router/pgxrouter"
	outboxPkg    = millrace + "outbox"
	poisonPkg    = millrace + "poison"
	sagaPkg      = millrace + "saga"
	storePkg     = millrace + "store"

	sqlPkg     = "database/sql"
	sqlxPkg    = "github.com/jmoiron/sqlx"
	pgxPkg     = "github.com/jackc/pgx/v5"
	pgxpoolPkg = pgxPkg + "/pgxpool"
	gormPkg    = "gorm.io/gorm"
)

var (
	layers = regexp.MustCompile(`^(database/sql|github.com/jmoiron/sqlx|github.com/jackc/pgx|gorm.io|modernc.org)(/|$)`)
	// These parts of Millrace use it as an application does.
	applications = regexp.MustCompile(`^` + millrace + `(cmd|examples|integration|bench|docs|internal/testenv)\b|_test$`)

	runsSQL     = regexp.MustCompile(`Exec|Query|Prepare|Scan|^(Get|Select|CopyFrom|Err$)`) // the names of such functions
	sqlComments = regexp.MustCompile(`(?s)--[^\n]*|/\*.*?\*/|'[^']*'`)
	writingSQL  = regexp.MustCompile(`(?is)^\s*(with\b.*[()]\s*)?(insert|update|delete|replace\s+into|merge|truncate)\s`)
	readingSQL  = regexp.MustCompile(`(?i)^\s*(select|show|set|explain|pragma)\b`)
	endingSQL   = regexp.MustCompile(`(?i)^\s*(commit|rollback|end|abort)(\s+(work|transaction))?\s*;?\s*$`)
)

func isLayer(pkg *types.Package) bool { return pkg != nil && layers.MatchString(pkg.Path()) }

func isLibrary(pkg *types.Package) bool {
	return pkg != nil && strings.HasPrefix(pkg.Path(), millrace) && !applications.MatchString(pkg.Path())
}

func reachesDatabase(pkg *types.Package) bool { return isLayer(pkg) || isLibrary(pkg) }

func isPool(t types.Type) bool {
	return isType(t, sqlPkg, "DB", "Conn") || isType(t, pgxpoolPkg, "Pool", "Conn")
}

func isTx(t types.Type) bool {
	return isType(t, sqlPkg, "Tx") || isType(t, sqlxPkg, "Tx") || isType(t, pgxPkg, "Tx") || isType(t, outboxPkg, "Tx", "QueryTx")
}

func isExecResult(t types.Type) bool {
	return isType(t, sqlPkg, "Result") || isType(t, pgxPkg+"/pgconn", "CommandTag")
}

// isHandle reports whether a value can run statements or send messages.
func isHandle(t types.Type) bool {
	return isType(t, routerPkg, "Router") || hasMethod(t, "Exec") || hasMethod(t, "ExecContext")
}

func takesTx(t types.Type) bool {
	fn, isFunc := t.Underlying().(*types.Signature)
	return isFunc && slices.ContainsFunc(slices.Collect(fn.Params().Variables()), func(v *types.Var) bool {
		return isTx(v.Type()) || isType(v.Type(), sagaPkg, "Instance")
	})
}

// isSqlc reports whether the target is a query that sqlc has generated.
func (t target) isSqlc() bool {
	return t.recv != nil && typeName(t.recv.Type()) == "Queries" && hasMethod(t.recv.Type(), "WithTx")
}

// knownEffects returns the effects of a call of a library, or of an interface that a pool and a transaction both satisfy.
func (c *checker) knownEffects(call ssa.CallInstruction) (effects []effect) {
	to := targetOf(call)
	add := func(on ssa.Value, kinds ...kind) {
		for _, k := range kinds {
			effects = append(effects, effect{Kind: k, On: c.originOf(on, "")})
		}
	}
	switch {
	case to.in(routerPkg) && to.name == "Send" && len(to.args) > 2:
		if ctx, ok := to.args[1].(*ssa.Call); ok && targetOf(ctx).in("context") && targetOf(ctx).named("Background", "TODO") {
			return []effect{{Kind: sendsDetached}}
		}
		add(to.args[2], sends)
	case to.in(routerPkg, outboxPkg):
		if i := slices.IndexFunc(to.args, func(arg ssa.Value) bool { return isTx(arg.Type()) }); i >= 0 {
			add(to.args[i], canFail, writes)
		}
	case to.in(gormPkg) && to.recv != nil:
		add(to.recv, gormKinds(to)...)
	case to.in(pgxPkg) && to.named("BeginFunc", "BeginTxFunc"):
		add(to.args[1], begins)
	case to.in(sqlxPkg) && to.recv == nil: // its functions take the connection
		if i := slices.IndexFunc(to.args, func(arg ssa.Value) bool { return isHandle(arg.Type()) }); i >= 0 {
			add(to.args[i], sqlKinds(to)...)
		}
	case to.recv != nil && (isLayer(to.pkg) || call.Common().IsInvoke() && isHandle(to.recv.Type())):
		add(to.recv, sqlKinds(to)...)
	}
	return effects
}

func sqlKinds(to target) []kind {
	query, known := statementOf(to)
	switch {
	case to.named("Commit", "Rollback") || endingSQL.MatchString(query):
		return []kind{ends}
	case strings.Contains(to.name, "Begin"):
		return []kind{begins}
	case to.name == "SendBatch" && queuesWrite(to.args[len(to.args)-1]):
		return []kind{writes}
	case !runsSQL.MatchString(to.name):
		return nil
	case writingSQL.MatchString(query), to.name == "CopyFrom", strings.Contains(to.name, "Exec") && (!known || !readingSQL.MatchString(query)):
		if !strings.HasPrefix(to.name, "Prepare") {
			return []kind{canFail, writes}
		}
	}
	return []kind{canFail}
}

// queuesWrite reports whether the function has put a write into a batch of pgx.
func queuesWrite(batch ssa.Value) bool {
	return slices.ContainsFunc(usersOf(batch), func(user ssa.Instruction) bool {
		call, ok := user.(*ssa.Call)
		if !ok || targetOf(call).name != "Queue" {
			return false
		}
		query, _ := statementOf(targetOf(call))
		return writingSQL.MatchString(query)
	})
}

func gormKinds(to target) []kind {
	switch {
	case to.named("Commit", "Rollback"):
		return []kind{ends}
	case to.name == "Transaction":
		return []kind{begins}
	case to.named("Create", "CreateInBatches", "Save", "Update", "Updates", "UpdateColumn", "UpdateColumns", "Delete", "FirstOrCreate"),
		to.name == "Exec" && slices.Contains(sqlKinds(to), writes):
		return []kind{canFail, writesGORM}
	}
	return nil
}

// statementOf returns the call's first string, without its comments and literals, if that is a constant.
func statementOf(to target) (query string, known bool) {
	for _, arg := range to.args {
		if basic, ok := arg.Type().Underlying().(*types.Basic); !ok || basic.Info()&types.IsString == 0 {
			continue
		}
		if call, ok := arg.(*ssa.Call); ok && targetOf(call).name == "Rebind" {
			return statementOf(targetOf(call))
		}
		if text, ok := arg.(*ssa.Const); ok {
			return sqlComments.ReplaceAllString(constant.StringVal(text.Value), " "), true
		}
		break
	}
	return "", false
}

// setsSavepoint reports whether fn can go on after a statement has failed.
func setsSavepoint(fn *ssa.Function) bool {
	for call := range calls(fn) {
		if query, _ := statementOf(targetOf(call)); strings.Contains(strings.ToUpper(query+targetOf(call).name), "SAVEPOINT") {
			return true
		}
	}
	return fn.Parent() != nil && setsSavepoint(fn.Parent())
}

// setsConnPool reports whether fn moves a GORM session to another connection.
func setsConnPool(fn *ssa.Function) bool {
	return storesInField(fn, func(field *types.Var) bool { return field.Name() == "ConnPool" })
}
