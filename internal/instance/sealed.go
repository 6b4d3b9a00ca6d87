package instance

import (
	"context"

	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// sealedTopics is the database's [seal.Record]. It does without a permission, because a user who only publishes need not have it.
type sealedTopics struct{ db *sqldb.DB }

func (t sealedTopics) Read(ctx context.Context) (all map[string][]string, err error) {
	err = t.db.Read(ctx, func(ctx context.Context, s sqldb.Querier) (err error) {
		all, err = tables.Topics.Sealed(ctx, s)
		return err
	})
	return all, unlessRefused(err)
}

func (t sealedTopics) Write(ctx context.Context, service, topic string, sealed bool) error {
	return unlessRefused(t.db.Write(ctx, func(ctx context.Context, s sqldb.Querier) error {
		return tables.Topics.Set(ctx, s, service, topic, tables.TopicSealed, sealed)
	}))
}

func unlessRefused(err error) error {
	if sqldb.IsRefusal(err) {
		return nil
	}
	return err
}
