package router_test

import (
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/millrace-go/millrace/router"
)

type Charge struct{ Cents int }

var CardCharged = router.NewTopic[Charge]("card.charged").Sealed()

// vault stands for the client of a key service.
type vault map[string][]byte

func (v vault) Read(_ context.Context, path string) (secret []byte, found bool, err error) {
	secret, found = v[path]
	return secret, found, nil
}

type vaultKeys struct{ client vault }

func (k vaultKeys) Current(ctx context.Context, _ string) (string, error) {
	id, _, err := k.client.Read(ctx, "current")
	return string(id), err
}

func (k vaultKeys) Key(ctx context.Context, id string) ([]byte, error) {
	key, found, err := k.client.Read(ctx, "keys/"+id)
	if err == nil && !found {
		err = router.ErrUnknownKey
	}
	return key, err
}

func ExampleWithKeys() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	check := func(err error) {
		if err != nil {
			log.Panic(err)
		}
	}
	client := vault{"current": []byte("k1"), "keys/k1": make([]byte, 32)}
	_, _ = rand.Read(client["keys/k1"]) // it never fails
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer os.RemoveAll(dir)
	cfg := router.Config{
		Service:  "shop",
		Database: router.DatabaseConfig{Driver: "sqlite", DSN: filepath.Join(dir, "shop.db")},
	}
	db, err := cfg.Database.Open()
	check(err)
	defer db.Close()

	r, err := router.New(ctx, cfg, db, router.WithKeys(vaultKeys{client}))
	check(err)
	CardCharged.Handle(r, "ledger", func(_ context.Context, _ *sql.Tx, c Charge) error {
		fmt.Println("charged", c.Cents)
		stop()
		return nil
	})
	_, err = CardCharged.Send(ctx, r, Charge{Cents: 2500})
	check(err)
	check(r.Run(ctx))
	// Output: charged 2500
}
