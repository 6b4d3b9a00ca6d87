package tables

import (
	"context"
	"database/sql"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// Topics says what each service does with a topic.
var Topics topics

type topics struct{}

func (topics) String() string { return "millrace_topics" }

// The facts about a topic.
const (
	// TopicSealed means that the service seals the topic.
	TopicSealed = "sealed"
	// TopicSent means that the service has sent a message on a topic that its config names. So that name is not misspelt.
	TopicSent = "sent"
)

// Set records or withdraws a fact.
func (topics) Set(ctx context.Context, s sqldb.Querier, service, topic, fact string, holds bool) error {
	statement := "DELETE FROM millrace_topics WHERE service = $1 AND topic = $2 AND fact = $3"
	if holds {
		statement = s.InsertNew("millrace_topics (service, topic, fact) VALUES ($1, $2, $3)")
	}
	return s.Do(ctx, sqldb.Q(statement, service, topic, fact))
}

// Sealed returns, by topic, the services that seal it.
func (topics) Sealed(ctx context.Context, s sqldb.Querier) (map[string][]string, error) {
	found := map[string][]string{}
	return found, s.Each(ctx, sqldb.Q("SELECT service, topic FROM millrace_topics WHERE fact = $1 ORDER BY service", TopicSealed), func(rows *sql.Rows) error {
		var service, topic string
		err := rows.Scan(&service, &topic)
		found[topic] = append(found[topic], service)
		return err
	})
}

// InUse returns the topics that have [TopicSent], and those that any service in the database subscribes to.
func (topics) InUse(ctx context.Context, s sqldb.Querier, service string) ([]string, error) {
	return sqldb.Column[string](ctx, s, sqldb.Q("SELECT topic FROM millrace_topics WHERE fact = $1 AND service = $2 UNION SELECT topic FROM millrace_subscriptions", TopicSent, service))
}
