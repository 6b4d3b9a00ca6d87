package fault_test

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/fault"
)

func TestOutlastForgivesOutagesAndAFewBlips(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const recovers = 1000
		for kind, want := range map[fault.Kind]int{fault.Own: 1, fault.Permanent: 1, fault.Blip: 6, fault.Outage: recovers} {
			tries := 0
			err := fault.Outlast(t.Context(), func() error {
				if tries++; tries == recovers {
					return nil
				}
				return fmt.Errorf("wrapped: %w", kind.Mark(errors.New("failed")))
			}, func(error) {})
			require.Equal(t, want, tries)
			require.Equal(t, kind == fault.Outage, err == nil)
		}
	})
}
