package console_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"

	"github.com/millrace-go/millrace/admin/console"
	"github.com/millrace-go/millrace/router"
)

func mountConsole(mux *http.ServeMux, r *router.Router, token string) error {
	web, err := console.New(r.Admin(), console.Config{Token: token, ReadOnly: true})
	if err != nil {
		return err
	}
	mux.Handle("/ops/millrace/", web)
	return nil
}

func Example() {
	const token = "0123456789abcdef" // keep a real one out of the source
	ctx, mux := context.Background(), http.NewServeMux()
	r, remove := temporaryService(ctx)
	defer remove()
	check(mountConsole(mux, r, token))

	visit := func(method, page, password string) {
		req, answer := httptest.NewRequestWithContext(ctx, method, "/ops/millrace/"+page, nil), httptest.NewRecorder()
		req.SetBasicAuth("operator", password)
		mux.ServeHTTP(answer, req)
		fmt.Println(method, page, answer.Code)
	}
	visit(http.MethodGet, "poison", "")
	visit(http.MethodGet, "poison", token)
	visit(http.MethodPost, "act?do=pause&outbox=1", token)
	// Output:
	// GET poison 401
	// GET poison 200
	// POST act?do=pause&outbox=1 403
}

func temporaryService(ctx context.Context) (r *router.Router, remove func()) {
	dir, err := os.MkdirTemp("", "millrace")
	check(err)
	cfg := router.Config{Service: "shop", Database: router.DatabaseConfig{Driver: "sqlite", DSN: filepath.Join(dir, "shop.db")}}
	db, err := cfg.Database.Open()
	check(err)
	r, err = router.New(ctx, cfg, db)
	check(err)
	return r, func() {
		check(r.Close())
		check(db.Close())
		check(os.RemoveAll(dir))
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
