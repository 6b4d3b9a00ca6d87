package main

import (
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	mysqldriver "github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/rabbitmq/amqp091-go"

	"github.com/ThreeDotsLabs/watermill"
)

// payload is 256 bytes of JSON, which stock watermill-sql insists on.
var payload = []byte(`{"pad":"` + strings.Repeat(".", 246) + `"}`)

var quorum = amqp091.Table{"x-queue-type": "quorum"}

// lab is a new database with two business tables, and a name for what a trial makes on the broker.
type lab struct {
	driver, dsn, name string
	db                *sql.DB
	broker            *amqp091.Connection
	undo              []func()
}

// dialects has what differs between the databases.
var dialects = map[string]struct{ sqlDriver, variable, create, drop, serial, blob string }{
	"mysql":    {"mysql", "MYSQL_DSN", "CREATE DATABASE %s", "DROP DATABASE %s", "BIGINT AUTO_INCREMENT", "LONGBLOB"},
	"postgres": {"pgx", "POSTGRES_URL", "CREATE SCHEMA %s", "DROP SCHEMA %s CASCADE", "BIGSERIAL", "BYTEA"},
}

func onServer(driver, statement string) {
	root := must(sql.Open(dialects[driver].sqlDriver, os.Getenv(dialects[driver].variable)))
	defer root.Close()
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	must(root.ExecContext(ctx, statement))
}

func createLab(driver string) (name string) {
	name = "bench_" + strings.ToLower(rand.Text()[:10])
	onServer(driver, fmt.Sprintf(dialects[driver].create, name))
	return name
}

func removeLab(driver, name string) {
	onServer(driver, fmt.Sprintf(dialects[driver].drop, name))
	removeQueues(name)
}

func removeQueues(name string) {
	broker := must(amqp091.Dial(os.Getenv("AMQP_URL")))
	defer broker.Close()
	ch := must(broker.Channel())
	for _, queue := range []string{name, name + "/work", name + "/work/ordered", name + "/dead/letters", "millrace/dead-letters/" + name} {
		must(ch.QueueDelete(queue, false, false, false))
	}
	check(ch.ExchangeDelete(name, false, false))
}

func openLab(driver, name string) *lab {
	d := dialects[driver]
	l := &lab{driver: driver, name: name, dsn: os.Getenv(d.variable)}
	switch {
	case driver == "mysql":
		cfg := must(mysqldriver.ParseDSN(l.dsn))
		cfg.DBName = name
		l.dsn = cfg.FormatDSN()
	case strings.Contains(l.dsn, "?"):
		l.dsn += "&search_path=" + name
	default:
		l.dsn += "?search_path=" + name
	}
	l.db = must(sql.Open(d.sqlDriver, l.dsn))
	l.db.SetMaxIdleConns(100)
	must(l.db.Exec("CREATE TABLE orders (n " + d.serial + " PRIMARY KEY, body " + d.blob + ")"))
	must(l.db.Exec("CREATE TABLE effects (n " + d.serial + " PRIMARY KEY, id VARCHAR(64))"))
	l.broker = must(amqp091.Dial(os.Getenv("AMQP_URL")))
	l.later(func() { check(l.db.Close()); check(l.broker.Close()) })
	return l
}

func (l *lab) pgxPool() *pgxpool.Pool {
	pool := must(pgxpool.New(ctx, l.dsn+"&pool_max_conns=64"))
	l.later(pool.Close)
	return pool
}

func (l *lab) later(fn func()) { l.undo = append(l.undo, fn) }

func (l *lab) close() {
	for _, fn := range slices.Backward(l.undo) {
		fn()
	}
}

// bind words a statement with one placeholder.
func (l *lab) bind(query string) string {
	if l.driver == "postgres" {
		return strings.Replace(query, "?", "$1", 1)
	}
	return query
}

// transact commits fn. Stock watermill-sql deadlocks with its own writers, so a failure is tried again.
func (l *lab) transact(fn func(*sql.Tx) error) {
	var err error
	for range 10 {
		tx := must(l.db.Begin())
		if err = fn(tx); err == nil {
			err = tx.Commit()
		}
		if err == nil {
			return
		}
		_ = tx.Rollback()
	}
	check(err)
}

func (l *lab) insertOrder(tx *sql.Tx) error {
	_, err := tx.Exec(l.bind("INSERT INTO orders (body) VALUES (?)"), payload)
	return err
}

func (l *lab) insertEffect(tx *sql.Tx, id string) error {
	_, err := tx.Exec(l.bind("INSERT INTO effects (id) VALUES (?)"), id)
	return err
}

func (l *lab) count(query string) (n int) {
	check(l.db.QueryRow(query).Scan(&n))
	return n
}

// declare makes the lab's exchange, and a queue of the same name bound to it.
func (l *lab) declare() {
	ch := must(l.broker.Channel())
	check(ch.ExchangeDeclare(l.name, "fanout", true, false, false, false, nil))
	must(ch.QueueDeclare(l.name, true, false, false, false, quorum))
	check(ch.QueueBind(l.name, "", l.name, false, nil))
}

// flood publishes to the lab's exchange as fast as the broker confirms.
func (l *lab) flood(n int) {
	const senders, window = 2, 500
	var publishers sync.WaitGroup
	for sender := range senders {
		publishers.Go(func() {
			ch := must(l.broker.Channel())
			check(ch.Confirm(false))
			for left := (n + sender) / senders; left > 0; left -= window {
				confirms := make([]*amqp091.DeferredConfirmation, min(left, window))
				for i := range confirms {
					confirms[i] = must(ch.PublishWithDeferredConfirm(l.name, "", true, false, amqp091.Publishing{
						Body: payload, DeliveryMode: amqp091.Persistent, Headers: amqp091.Table{"_watermill_message_uuid": watermill.NewULID()},
					}))
				}
				for _, confirm := range confirms {
					confirm.Wait() // a nack shows in the counts
				}
			}
		})
	}
	publishers.Wait()
}
