package instance

import (
	"context"
	"fmt"

	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// sealedTopics is the database's [seal.Record].
type sealedTopics struct{ db *sqldb.DB }

func (t sealedTopics) Read(ctx context.Context) (all map[string][]string, err error) {
	err = t.db.Read(ctx, func(ctx context.Context, s sqldb.Querier) (err error) {
		all, err = tables.Topics.Sealed(ctx, s)
		return err
	})
	if sqldb.IsRefusal(err) {
		err = fmt.Errorf("without the list of sealed topics, a secret could be sent in plaintext: grant SELECT on %s: %w", tables.Topics, err)
	}
	return all, err
}

func (t sealedTopics) Write(ctx context.Context, service, topic string, sealed bool) error {
	return t.db.Write(ctx, func(ctx context.Context, s sqldb.Querier) error {
		return tables.Topics.Set(ctx, s, service, topic, tables.TopicSealed, sealed)
	})
}
