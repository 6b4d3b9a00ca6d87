package compat_test

import (
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var (
	// The name of a parameter or a result is no part of a signature.
	parameterName = regexp.MustCompile(`(\(|, )\w+ `)
	singleResult  = regexp.MustCompile(`\) \(([^,()]*)\)`)
)

// goAPI lists the exported names of the library, with their types.
func goAPI(t *testing.T) (facts []string) {
	compiled := map[string]string{}
	for line := range strings.Lines(output(t, "go", "list", "-C", root, "-export", "-f", "{{.ImportPath}} {{.Export}}", "./admin/...", "./backends/...",
		"./middleware/...", "./outbox/...", "./poison/...", "./redact/...", "./router/...", "./saga/...", "./store/...")) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		compiled[path] = file
	}
	packages := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(compiled[path]) })
	for path := range compiled {
		if !strings.Contains(path, "/internal/") {
			pkg, err := packages.Import(path)
			require.NoError(t, err)
			for _, name := range pkg.Scope().Names() {
				facts = append(facts, describe(pkg.Name(), pkg.Scope().Lookup(name))...)
			}
		}
	}
	return facts
}

// describe lists an exported name, and a type's fields and methods. An interface is one fact too, because a new method breaks those who implement it.
func describe(owner string, object types.Object) (facts []string) {
	if !object.Exported() {
		return nil
	}
	name, typ, value := owner+"."+object.Name(), object.Type(), ""
	switch object := object.(type) {
	case *types.Const:
		value = " " + object.Val().ExactString()
	case *types.TypeName:
		for _, receiver := range []types.Type{typ, types.NewPointer(typ)} {
			for method := range types.NewMethodSet(receiver).Methods() {
				facts = append(facts, describe(name, method.Obj())...)
			}
		}
		if typ = typ.Underlying(); isStruct(typ) {
			return append(append(facts, fields(name, typ)...), "go "+name+" = struct")
		}
	}
	text := parameterName.ReplaceAllString(types.TypeString(typ, publicName), "$1")
	return append(facts, "go "+name+" = "+singleResult.ReplaceAllString(text, ") $1")+value)
}

// publicName gives the parts of admin the name under which users see their types.
func publicName(pkg *types.Package) string {
	if strings.Contains(pkg.Path(), "/internal/admin/") {
		return "admin"
	}
	return pkg.Name()
}

func isStruct(typ types.Type) bool {
	_, ok := typ.Underlying().(*types.Struct)
	return ok
}

func fields(owner string, typ types.Type) (facts []string) {
	for field := range typ.Underlying().(*types.Struct).Fields() {
		if facts = append(facts, describe(owner, field)...); field.Embedded() && isStruct(field.Type()) {
			facts = append(facts, fields(owner, field.Type())...)
		}
	}
	return facts
}

// onlyDocumented leaves out each Go name that the manual's code and the examples do not use.
// Text does not say whose method "x.Close" is, so that counts for every Close.
func onlyDocumented(t *testing.T, facts []string) []string {
	var code strings.Builder
	for file := range strings.FieldsSeq(output(t, "git", "-C", root, "ls-files", "README.md", "docs/*.md", "examples/*.go", "*/example*_test.go")) {
		text := readText(t, root+file)
		if strings.HasSuffix(file, ".md") {
			text = strings.Join(regexp.MustCompile("(?s)```.*?```|`[^`\n]*`").FindAllString(text, -1), " ")
		}
		code.WriteString(regexp.MustCompile(`(?m)^\s*//.*`).ReplaceAllString(text, ""))
	}
	used := word.FindAllString(code.String(), -1)
	return slices.DeleteFunc(facts, func(fact string) bool {
		kind, name := parse(fact)
		return kind == "go" && !slices.Contains(used, name[strings.LastIndex(name, ".")+1:])
	})
}
