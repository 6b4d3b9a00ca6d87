package saga_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/routertest"
	"github.com/millrace-go/millrace/saga"
)

// account declares a saga that changes its state at the start, and for each payment.
func account[S any](s *shop, change func(*S)) *saga.Saga[S] {
	sg := saga.New[S](s.Router, "account")
	fn := func(_ context.Context, a *saga.Instance[S], _ Order) error {
		change(&a.State)
		return nil
	}
	saga.Start(sg, Placed, byID, fn)
	saga.On(sg, Paid, byID, fn)
	return sg
}

type (
	inEuros struct{ Euros int }
	inCents struct{ Cents int }
)

// Promise: Sagas.
func TestStateOfAnotherVersion(t *testing.T) {
	t.Parallel()
	deploy := deploys(t)
	first := func() *shop {
		s := deploy()
		account(s, func(a *inEuros) { a.Euros++ })
		return s
	}
	second := func(upcasters ...router.Upcaster) *shop {
		s := deploy()
		account(s, func(a *inCents) { a.Cents++ }).Version(2, upcasters...)
		return s
	}
	toCents := router.Upcast(func(old inEuros) (inCents, error) { return inCents{100 * old.Euros}, nil })
	routertest.Deliver(first().Harness, Placed, order)

	s := second()
	routertest.Deliver(s.Harness, Paid, order)
	s.RequirePoison("account.order.paid", "the state is version 1 and the saga's upcasters start at 2")

	s = second(toCents)
	routertest.Deliver(s.Harness, Paid, order)
	require.JSONEq(t, `{"Cents": 101}`, string(s.require("account", admin.SagaRunning).State))

	s = first()
	routertest.Deliver(s.Harness, Paid, order)
	waiting := s.handler("account.order.paid")
	require.EqualValues(t, 1, waiting.Postponed)
	require.Contains(t, waiting.LastError, "the state is version 2 and this program knows up to 1")

	s = second(toCents)
	s.Advance(time.Minute)
	require.JSONEq(t, `{"Cents": 102}`, string(s.require("account", admin.SagaRunning).State))
}

// Promise: Sagas.
func TestOlderProgramKeepsAnAddedField(t *testing.T) {
	t.Parallel()
	type withCoupon struct {
		Cents  int `json:"cents"`
		Coupon string
	}
	deploy := deploys(t)
	s := deploy()
	account(s, func(a *withCoupon) { *a = withCoupon{1, "WINTER"} })
	routertest.Deliver(s.Harness, Placed, order)

	s = deploy()
	account(s, func(a *inCents) { a.Cents++ })
	routertest.Deliver(s.Harness, Paid, order)
	require.JSONEq(t, `{"Cents": 2, "Coupon": "WINTER"}`, string(s.require("account", admin.SagaRunning).State))
}

func TestStateThatIsTooLargeIsPoison(t *testing.T) {
	s := onSQLite(t)
	account(s, func(a *[]byte) { *a = make([]byte, 1<<20) })
	routertest.Deliver(s.Harness, Placed, order)
	s.RequirePoison("account.order.placed", "keep large data in a table of your own")
}

func TestRunRefusesAStateOrCommandThatWouldLoseValues(t *testing.T) {
	t.Parallel()
	type hidden struct{ cents int }
	db := testenv.NewDatabase(t, "sqlite")
	r, err := router.New(t.Context(), router.Config{Service: "shop", Database: router.DatabaseConfig{Driver: db.Driver}}, db.Open(t))
	require.NoError(t, err)
	saga.New[hidden](r, "state")
	pay := saga.NewAction("pay", router.NewTopic[hidden]("pay"), router.NewTopic[hidden]("repay"))
	saga.Step(saga.New[int](r, "command"), pay, time.Minute, func(cents int) hidden { return hidden{cents} })
	saga.New[int](r, "upcaster").Version(2, router.Upcast(func(old hidden) (int, error) { return old.cents, nil }))

	err = r.Run(testenv.Patience(t))
	for _, name := range []string{"state", "command", "upcaster"} {
		require.Regexp(t, `saga "`+name+`": .*saga_test.hidden would lose values as JSON: the field cents is unexported`, err)
	}
}

// Promise: Sagas.
func TestStateThatWouldChangeIsPoison(t *testing.T) {
	for want, value := range map[string]any{"is not UTF-8": "M\xfcller", "of type int, which would come back as another type": 700} {
		t.Run(want, func(t *testing.T) {
			eachShop(t, func(_ *testing.T, s *shop) {
				account(s, func(a *map[string]any) { *a = map[string]any{"v": value} })
				routertest.Deliver(s.Harness, Placed, order)
				s.RequirePoison("account.order.placed", want)
			})
		})
	}
}

func TestStateWithARenamedFieldIsPoison(t *testing.T) {
	t.Parallel()
	deploy := deploys(t)
	s := deploy()
	account(s, func(a *inEuros) { a.Euros = 7 })
	routertest.Deliver(s.Harness, Placed, order)

	s = deploy()
	account(s, func(*inCents) {})
	routertest.Deliver(s.Harness, Paid, order)
	s.RequirePoison("account.order.paid", `the state lacks "Cents", and has the unknown "Euros"`)
}

func TestOlderProgramLosesNoNestedField(t *testing.T) {
	t.Parallel()
	type line struct{ Cents, Tax int }
	type state[L any] struct {
		Payments int
		Lines    []L
	}
	deploy := deploys(t)
	newer := func() *shop {
		s := deploy()
		account(s, func(a *state[line]) { a.Lines = append(a.Lines, line{100, 19}) })
		return s
	}
	routertest.Deliver(newer().Harness, Placed, order)

	s := deploy()
	account(s, func(a *state[inCents]) {
		if a.Payments++; a.Payments > 1 {
			a.Lines[0].Cents++
		}
	})
	routertest.Deliver(s.Harness, Paid, order)
	routertest.Deliver(s.Harness, Paid, order)
	require.JSONEq(t, `{"Payments": 1, "Lines": [{"Cents": 100, "Tax": 19}]}`, string(s.require("account", admin.SagaRunning).State))
	require.Contains(t, s.handler("account.order.paid").LastError, "has a nested field that this program lacks")

	s = newer()
	s.Advance(time.Minute)
	require.JSONEq(t, `{"Payments": 1, "Lines": [{"Cents": 100, "Tax": 19}, {"Cents": 100, "Tax": 19}]}`, string(s.require("account", admin.SagaRunning).State))
}
