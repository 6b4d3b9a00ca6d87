package main

import (
	"database/sql"
	"time"

	sql3 "github.com/ThreeDotsLabs/watermill-sql/v3/pkg/sql"
	sql4 "github.com/ThreeDotsLabs/watermill-sql/v4/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/message"
)

// A stock is one way to keep messages with watermill-sql. Which is fastest depends on the work, so a row measures them all.
type stock struct {
	name string
	// reader also makes the tables.
	reader func(l *lab, poll time.Duration) message.Subscriber
	writer func(l *lab, tx *sql.Tx) message.Publisher
}

var (
	stockV3 = version3("stock v3", map[string]sql3.SubscriberConfig{
		"mysql":    {SchemaAdapter: sql3.DefaultMySQLSchema{}, OffsetsAdapter: sql3.DefaultMySQLOffsetsAdapter{}},
		"postgres": {SchemaAdapter: sql3.DefaultPostgreSQLSchema{}, OffsetsAdapter: sql3.DefaultPostgreSQLOffsetsAdapter{}},
	})
	stockV4 = version4("stock v4", map[string]sql4.SubscriberConfig{
		"mysql":    {SchemaAdapter: sql4.DefaultMySQLSchema{}, OffsetsAdapter: sql4.DefaultMySQLOffsetsAdapter{}},
		"postgres": {SchemaAdapter: sql4.DefaultPostgreSQLSchema{}, OffsetsAdapter: sql4.DefaultPostgreSQLOffsetsAdapter{}},
	})
	stockQueue = version4("stock v4 queue", map[string]sql4.SubscriberConfig{
		"mysql":    {SchemaAdapter: sql4.MySQLQueueSchema{}, OffsetsAdapter: sql4.MySQLQueueOffsetsAdapter{DeleteOnAck: true}},
		"postgres": {SchemaAdapter: sql4.PostgreSQLQueueSchema{}, OffsetsAdapter: sql4.PostgreSQLQueueOffsetsAdapter{DeleteOnAck: true}},
	})
	stocks = []stock{stockV3, stockV4, stockQueue}
)

func eachStock(measure func(stock) trial) (trials []trial) {
	for _, s := range stocks {
		trials = append(trials, measure(s))
	}
	return trials
}

func version3(name string, configs map[string]sql3.SubscriberConfig) stock {
	return stock{name, func(l *lab, poll time.Duration) message.Subscriber {
		cfg := configs[l.driver]
		cfg.PollInterval = poll
		sub := must(sql3.NewSubscriber(l.db, cfg, silent))
		check(sub.SubscribeInitialize(stockTopic))
		return sub
	}, func(l *lab, tx *sql.Tx) message.Publisher {
		return must(sql3.NewPublisher(tx, sql3.PublisherConfig{SchemaAdapter: configs[l.driver].SchemaAdapter}, silent))
	}}
}

func version4(name string, configs map[string]sql4.SubscriberConfig) stock {
	return stock{name, func(l *lab, poll time.Duration) message.Subscriber {
		cfg := configs[l.driver]
		cfg.PollInterval = poll
		sub := must(sql4.NewSubscriber(sql4.BeginnerFromStdSQL(l.db), cfg, silent))
		check(sub.SubscribeInitialize(stockTopic))
		return sub
	}, func(l *lab, tx *sql.Tx) message.Publisher {
		return must(sql4.NewPublisher(sql4.TxFromStdSQL(tx), sql4.PublisherConfig{SchemaAdapter: configs[l.driver].SchemaAdapter}, silent))
	}}
}
