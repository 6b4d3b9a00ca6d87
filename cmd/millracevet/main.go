// Millracevet finds the mistakes in transactional handlers that make a message take effect twice, or not at all.
//
//	go vet -vettool="$(which millracevet)" ./...
//
// See docs/testing.md.
package main

import (
	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/analysis/singlechecker"
)

func main() {
	singlechecker.Main(&analysis.Analyzer{
		Name: "millracevet",
		Doc: `check that Millrace's transactional handlers work in their transaction

It reports a write through a pool, a commit or rollback, an ignored error from
the transaction, and a Send that leaves the transaction. To allow one, put
"//millracevet:ignore REASON" on its line, or on the line above.`,
		Run:       run,
		FactTypes: []analysis.Fact{new(summary)},
	})
}
