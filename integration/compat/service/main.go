// Command service is the program that the rolling-deploy test runs. The test builds it twice: with
// the release and with today's code. So it may import only the release's public packages.
//
// Usage: service CONFIG NAME
//
// It publishes and handles a steady stream of orders. It also reads one command from each line
// of its input, and answers with one number. It exits at the first error, or when the input ends.
package main

import (
	"bufio"
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	_ "github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite"

	"github.com/millrace-go/millrace/router"
)

type service struct {
	name   string // recorded with every order that this process publishes or handles
	driver string
	db     *sql.DB
	router *router.Router
	orders router.Topic[order]

	stopTraffic, stopRouter func()

	repaired atomic.Bool
	failures sync.Map // has a key for each failure that has happened
}

func main() {
	ctx := context.Background()
	cfg, err := router.LoadConfig(os.Args[1])
	check(err)
	s := &service{name: os.Args[2], driver: cfg.Database.Driver, orders: router.NewTopic[order](cfg.Service + ".orders")}
	s.db, err = cfg.Database.Open()
	check(err)
	s.db.SetMaxOpenConns(8) // other tests share the server
	s.router, err = router.New(ctx, cfg, s.db)
	check(err)
	s.orders.Handle(s.router, "ledger", s.handler("ledger"), router.Ordered())
	s.orders.Handle(s.router, "mail", s.handler("mail"))
	s.stopRouter = background(ctx, s.router.Run)
	<-s.router.Running()
	s.stopTraffic = background(ctx, s.traffic)

	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		answer, err := s.obey(ctx, strings.Fields(input.Text()))
		check(err)
		fmt.Println(answer)
	}
}

// background starts run, and returns a function that stops it and waits for it.
func background(ctx context.Context, run func(context.Context) error) (stop func()) {
	var running sync.WaitGroup
	ctx, cancel := context.WithCancel(ctx)
	running.Go(func() { check(run(ctx)) })
	return func() {
		cancel()
		running.Wait()
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
