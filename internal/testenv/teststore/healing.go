package teststore

import (
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/heal"
)

// NothingMissing reports whether each of the service's handlers has been told by its publishers that it has all their messages.
func (s Stored) NothingMissing(service string) bool {
	ledgers, err := heal.Statuses(s.t.Context(), s.db.Pool(), service)
	require.NoError(s.t, err)
	answers := 0
	for _, ledger := range ledgers {
		for _, p := range ledger.Publishers {
			if answers++; p.Keep == 0 || p.Missing > 0 {
				return false
			}
		}
	}
	return answers > 0
}
