package tables

import (
	"context"
	"database/sql"
	"strings"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// SealedTopics says which topics each service seals. Its rows are in the table of [Chores], under names that are no chore's.
var SealedTopics sealedTopics

type sealedTopics struct{}

// sealedPrefix is followed by SERVICE/TOPIC.
const sealedPrefix = "sealed/"

// All returns, by topic, the services that seal it.
func (sealedTopics) All(ctx context.Context, s sqldb.Querier) (map[string][]string, error) {
	found := map[string][]string{}
	return found, s.Each(ctx, sqldb.Q("SELECT chore FROM millrace_turns WHERE chore LIKE '"+sealedPrefix+"%' ORDER BY chore"), func(rows *sql.Rows) error {
		var name string
		err := rows.Scan(&name)
		service, topic, _ := strings.Cut(strings.TrimPrefix(name, sealedPrefix), "/")
		found[topic] = append(found[topic], service)
		return err
	})
}

// Set adds or removes the service's row.
func (sealedTopics) Set(ctx context.Context, s sqldb.Querier, service, topic string, sealed bool) error {
	statement := "DELETE FROM millrace_turns WHERE chore = $1"
	if sealed {
		statement = s.InsertNew("millrace_turns (chore, next_at) VALUES ($1, 0)")
	}
	return s.Do(ctx, sqldb.Q(statement, sealedPrefix+service+"/"+topic))
}
