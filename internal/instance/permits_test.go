package instance_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/instance"
)

// takeAll takes permits until the next would wait.
func takeAll(t *testing.T, p *instance.Permits, handler string) (releases []func()) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	for {
		release, err := p.Acquire(ctx, handler)
		if err != nil {
			return releases
		}
		releases = append(releases, release)
	}
}

func TestPermitsAreKeptBackForIdleHandlers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for others, want := range map[string]int{"": 8, "b": 7, "bcd": 5, "bcdefghijk": 4} {
			p := instance.NewPermits(8)
			for _, name := range others {
				p.Expect(string(name))
			}
			assert.Len(t, takeAll(t, p, "a"), want, others)
			if others != "" {
				assert.Len(t, takeAll(t, p, "b"), 1, others)
			}
		}
	})
}

func TestAFreePermitGoesToWhoHoldsFewest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := instance.NewPermits(4)
		p.Expect("quick")
		slow, served := takeAll(t, p, "slow"), make(chan string, 2)
		require.Len(t, takeAll(t, p, "quick"), 1)
		for _, name := range []string{"slow", "quick"} {
			go func() {
				_, _ = p.Acquire(t.Context(), name)
				served <- name
			}()
			synctest.Wait()
		}
		slow[0]()
		slow[0]() // frees nothing more
		synctest.Wait()
		require.Len(t, served, 1)
		assert.Equal(t, "quick", <-served)
	})
}
