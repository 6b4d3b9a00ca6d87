//go:build integration

package drain_test

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"log"
	"os"

	wsql "github.com/ThreeDotsLabs/watermill-sql/v3/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/components/forwarder"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/go-sql-driver/mysql"

	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/store"
)

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

// openOldShop returns a new MySQL database in which a stock forwarder has been used.
func openOldShop(ctx context.Context) (db *sql.DB, box *outbox.Outbox, closeDB func()) {
	exec := func(db *sql.DB, query string) {
		_, err := db.ExecContext(ctx, query)
		check(err)
	}
	dsn, err := mysql.ParseDSN(os.Getenv("MYSQL_DSN"))
	check(err)
	server, err := sql.Open("mysql", dsn.FormatDSN())
	check(err)
	dsn.DBName = "example_" + rand.Text()
	exec(server, "CREATE DATABASE "+dsn.DBName)
	db, err = sql.Open("mysql", dsn.FormatDSN())
	check(err)
	exec(db, "CREATE TABLE shipments AS SELECT '41' AS id")

	reader, err := wsql.NewSubscriber(db, wsql.SubscriberConfig{SchemaAdapter: wsql.DefaultMySQLSchema{}, OffsetsAdapter: wsql.DefaultMySQLOffsetsAdapter{}}, nil)
	check(err)
	check(reader.SubscribeInitialize(stockTopic))
	writer, err := wsql.NewPublisher(db, wsql.PublisherConfig{SchemaAdapter: wsql.DefaultMySQLSchema{}}, nil)
	check(err)
	check(forwarder.NewPublisher(writer, forwarder.PublisherConfig{}).Publish("order.paid", message.NewMessage("41", nil), message.NewMessage("42", nil)))

	st, err := store.New(ctx, db, store.Config{Driver: "mysql"})
	check(err)
	box, err = outbox.New(ctx, st, outbox.Config{Service: "shop"})
	check(err)
	return db, box, func() {
		exec(server, "DROP DATABASE "+dsn.DBName)
		check(errors.Join(db.Close(), server.Close()))
	}
}
