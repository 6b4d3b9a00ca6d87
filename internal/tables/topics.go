package tables

import (
	"context"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// Topics has the names in a service's config that the service has sent a message on. They are not misspelt.
var Topics topics

type topics struct{}

// Add does nothing if the topic is there already.
func (topics) Add(ctx context.Context, s sqldb.Querier, service, topic string) error {
	return s.Do(ctx, sqldb.Q(s.InsertNew("millrace_topics (service, topic) VALUES ($1, $2)"), service, topic))
}

// InUse also returns the topics that any service in the database subscribes to.
func (topics) InUse(ctx context.Context, s sqldb.Querier, service string) ([]string, error) {
	return sqldb.Column[string](ctx, s, sqldb.Q("SELECT topic FROM millrace_topics WHERE service = $1 UNION SELECT topic FROM millrace_subscriptions", service))
}
