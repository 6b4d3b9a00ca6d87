package routertest_test

import (
	"context"
	"database/sql"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/routertest"
)

var (
	account  = router.NewStream("account")
	opened   = router.NewEvent[string](account, "opened")
	credited = router.NewEvent[int](account, "credited")
	renamed  = router.NewEvent[string](account, "renamed")
)

func adding(sum *int) func(context.Context, *sql.Tx, int) error {
	return func(_ context.Context, _ *sql.Tx, cents int) error {
		*sum += cents
		return nil
	}
}

func TestAnUnknownEventHoldsItsKeyUnlessItIsIgnored(t *testing.T) {
	t.Parallel()
	h := routertest.New(t, router.Config{})
	var strict, named, lenient, single int
	account.Handle(h.Router, "strict", []router.Case{credited.Do(adding(&strict))}, router.Ordered())
	account.Handle(h.Router, "named", []router.Case{credited.Do(adding(&named)), renamed.Ignore()}, router.Ordered())
	account.Handle(h.Router, "lenient", []router.Case{credited.Do(adding(&lenient))}, router.Ordered(), router.IgnoreUnknown())
	credited.Handle(h.Router, "single", adding(&single), router.Ordered())

	routertest.Deliver(h, renamed, "savings", outbox.Key("a"))
	routertest.Deliver(h, credited, 5, outbox.Key("a"))
	routertest.Deliver(h, credited, 100, outbox.Key("b"))
	assert.Equal(t, []int{100, 105, 105, 105}, []int{strict, named, lenient, single})
	h.RequireNoPoison() // a deploy may be under way

	h.Advance(time.Hour)
	assert.True(t, h.RequirePoison("strict", `no case for event "renamed"`).HoldsKey)
	assert.Equal(t, 100, strict)
}

func TestEachEventHasItsOwnCompensation(t *testing.T) {
	t.Parallel()
	h := routertest.New(t, router.Config{})
	declined := middleware.Permanent(errors.New("declined"))
	var refunded []int
	account.Handle(h.Router, "bank", []router.Case{
		opened.DoExternal(func(context.Context, string) error { return declined }),
		credited.DoExternal(func(context.Context, int) error { return declined }),
	}, credited.Compensate(func(_ context.Context, _ *sql.Tx, cents int, _ poison.Entry) error {
		refunded = append(refunded, cents)
		return nil
	}))

	routertest.Deliver(h, credited, 5)
	h.RequireNoPoison()
	routertest.Deliver(h, opened, "customer 12")
	assert.Equal(t, "declined", h.RequirePoison("bank", "declined").Error)
	assert.Equal(t, []int{5}, refunded)
}

func TestEachEventHasItsOwnChecker(t *testing.T) {
	t.Parallel()
	h := routertest.New(t, router.Config{})
	opened.Check(h.Router, func(context.Context, outbox.Prepared, string) (outbox.Decision, error) { return outbox.Rollback, nil })
	credited.Check(h.Router, func(context.Context, outbox.Prepared, int) (outbox.Decision, error) { return outbox.Commit, nil })
	_, err := opened.Prepare(t.Context(), h.Router, "customer 12")
	require.NoError(t, err)
	_, err = credited.Prepare(t.Context(), h.Router, 5)
	require.NoError(t, err)

	h.Advance(time.Minute)
	routertest.RequirePublished(h, credited, 5)
	routertest.RequirePublished(h, opened)
}
