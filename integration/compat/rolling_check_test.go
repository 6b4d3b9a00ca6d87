//go:build integration

package compat_test

import (
	"fmt"
	"path/filepath"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const effectsWithOrders = "effects e JOIN orders o ON o.account = e.account AND o.number = e.number"

// unhandled counts the orders that a handler has still to take, among the keys that start with prefix.
func (s *shop) unhandled(prefix string) int {
	return s.count("SELECT COUNT(*) FROM orders o WHERE account LIKE '" + prefix + "%' AND " +
		"(SELECT COUNT(DISTINCT handler) FROM effects e WHERE e.account = o.account AND e.number = o.number) < 2")
}

// handledAcross reports whether both handlers of one instance have taken several orders that the other published.
func (s *shop) handledAcross(publisher, consumer *instance) bool {
	return s.count(fmt.Sprintf("SELECT COUNT(*) FROM (SELECT handler FROM %s WHERE published_by = '%s' AND handled_by = '%s' "+
		"GROUP BY handler HAVING COUNT(*) >= 5) AS handlers", effectsWithOrders, publisher.name, consumer.name)) == 2
}

// requireSchemaOf shows that an instance was built from source, and has run all the migrations there.
func (s *shop) requireSchemaOf(source string) {
	s.Helper()
	steps, err := filepath.Glob(filepath.Join(source, "store/migrations", s.driver, "*.sql"))
	require.NoError(s, err)
	require.Equal(s, len(steps), s.count("SELECT MAX(version) FROM millrace_migrations"), "the schema's version")
}

type effect struct {
	handler, key, kind, handledBy string
	number                        int
}

// effects returns them in the order in which they were written.
func (s *shop) effects() (all []effect) {
	rows, err := s.db.QueryContext(s.Context(), "SELECT handler, e.account, kind, handled_by, e.number FROM "+effectsWithOrders+" ORDER BY e.id")
	require.NoError(s, err)
	defer rows.Close()
	for rows.Next() {
		var e effect
		require.NoError(s, rows.Scan(&e.handler, &e.key, &e.kind, &e.handledBy, &e.number))
		all = append(all, e)
	}
	require.NoError(s, rows.Err())
	return all
}

func (s *shop) requireEachEffectOnce() {
	handledBy := map[string][]string{}
	for _, e := range s.effects() {
		name := fmt.Sprintf("%s, order %s/%d", e.handler, e.key, e.number)
		handledBy[name] = append(handledBy[name], e.handledBy)
	}
	for name, instances := range handledBy {
		assert.Len(s, instances, 1, "the effects of %s", name)
	}
	require.Equal(s, 2*s.count("SELECT COUNT(*) FROM orders"), s.count("SELECT COUNT(*) FROM effects"), "one effect for each order and handler")
}

func (s *shop) requireKeysInOrder() {
	numbers := map[string][]int{}
	for _, e := range s.effects() {
		if e.handler == "ledger" && e.kind != "delayed" { // a delayed message is outside its key's order
			numbers[e.key] = append(numbers[e.key], e.number)
		}
	}
	for key, handled := range numbers {
		require.IsIncreasing(s, handled, "the order of %s", key)
	}
}
