package router_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

type (
	Withdrawal struct{ Cents int }
	Receipt    struct{ Balance int }
)

var Withdraw = router.NewRequest[Receipt](router.NewTopic[Withdrawal]("account.withdraw"))

func registerAccounts(r *router.Router) {
	Withdraw.Handle(r, "withdraw", func(ctx context.Context, tx *sql.Tx, w Withdrawal) (receipt Receipt, err error) {
		err = tx.QueryRowContext(ctx, "UPDATE account SET cents = cents - $1 RETURNING cents", w.Cents).Scan(&receipt.Balance)
		if err == nil && receipt.Balance < 0 {
			err = router.Refusal("not enough money") // rolls the update back
		}
		return receipt, err
	})
}

func withdrawals(r *router.Router) http.HandlerFunc {
	r.ReceiveAnswers()
	return func(w http.ResponseWriter, req *http.Request) {
		var withdrawal Withdrawal
		if err := json.NewDecoder(req.Body).Decode(&withdrawal); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		ctx, cancel := context.WithTimeout(req.Context(), 30*time.Second)
		defer cancel()
		receipt, err := Withdraw.Ask(ctx, r, req.Header.Get("Idempotency-Key"), withdrawal)
		switch {
		case err == nil:
			fmt.Fprintln(w, "balance:", receipt.Balance)
		case errors.As(err, new(router.Refusal)):
			http.Error(w, err.Error(), http.StatusPaymentRequired)
		case errors.Is(err, router.ErrIDUsed), errors.Is(err, outbox.ErrInvalid):
			http.Error(w, "send a new Idempotency-Key", http.StatusUnprocessableEntity)
		default:
			http.Error(w, "not known yet: repeat the call with the same key", http.StatusServiceUnavailable)
		}
	}
}

func newBank() *app {
	a := newApp()
	_, err := a.db.Exec("CREATE TABLE account AS SELECT 100 AS cents; CREATE TABLE payouts (id TEXT)")
	must(err)
	registerAccounts(a.Router)
	return a
}

// An HTTP API tells its callers what came of their withdrawals. The account's handler would usually be in another service.
func ExampleRequest_Ask() {
	a := newBank()
	api := withdrawals(a.Router)
	post := func(key, body string) {
		req, w := httptest.NewRequest(http.MethodPost, "/withdrawals", strings.NewReader(body)), httptest.NewRecorder()
		req.Header.Set("Idempotency-Key", key)
		api(w, req)
		a.said <- fmt.Sprint(w.Code, " ", strings.TrimSpace(w.Body.String()))
	}
	go func() {
		post("key-1", `{"Cents": 70}`)
		post("key-1", `{"Cents": 70}`)
		post("key-1", `{"Cents": 20}`)
		post("key-2", `{"Cents": 70}`)
		post("key-3", `{"Cents": 30}`)
	}()

	a.print(5)
	// Output:
	// 200 balance: 30
	// 200 balance: 30
	// 422 send a new Idempotency-Key
	// 402 refused: not enough money
	// 200 balance: 0
}

func payOut(ctx context.Context, r *router.Router, db *sql.DB, key string, withdrawal Withdrawal) (Receipt, error) {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return Receipt{}, err
	}
	defer tx.Rollback()
	isNew, err := Withdraw.Submit(ctx, r, tx, key, withdrawal)
	if isNew {
		_, err = tx.ExecContext(ctx, "INSERT INTO payouts (id) VALUES ($1)", key)
	}
	if err != nil {
		return Receipt{}, err
	}
	if err := tx.Commit(); err != nil {
		return Receipt{}, err
	}
	return Withdraw.Wait(ctx, r, key)
}

// The request commits with the caller's own row, and a repeat adds neither.
func ExampleRequest_Submit() {
	a := newBank()
	a.ReceiveAnswers()
	go func() {
		for range 2 {
			receipt, err := payOut(context.Background(), a.Router, a.db, "key-1", Withdrawal{Cents: 70})
			must(err)
			var payouts int
			must(a.db.QueryRow("SELECT COUNT(*) FROM payouts").Scan(&payouts))
			a.said <- fmt.Sprint("balance: ", receipt.Balance, ", payouts: ", payouts)
		}
	}()

	a.print(2)
	// Output:
	// balance: 30, payouts: 1
	// balance: 30, payouts: 1
}
