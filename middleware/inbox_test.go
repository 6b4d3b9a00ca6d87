package middleware_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/store"
)

// The database goes back to a time before any handler had a message, under a process that keeps running on a pool of one.
func TestHandlersKeepTheirOwnRecordsAfterARestore(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, db testenv.Database) {
		in := teststore.Open(t, db, 1)
		for _, cfg := range []middleware.InboxConfig{{}, {GroupCommit: 10}, {External: true}} {
			inbox := must(middleware.NewInbox(in.Store, cfg))
			for _, handlers := range [][]string{{"books", "stock"}, {"stock", "books"}} {
				in.Stored().Recorded().Delete()
				in.Stored().Subscribers().Delete()
				for _, wantDuplicate := range []bool{false, true} {
					for _, name := range handlers {
						duplicate, err := inbox.Once(t.Context(), middleware.Key{Service: service, Handler: name, Topic: topic, ID: "1"}, func(context.Context) error { return nil })
						require.NoError(t, err)
						require.Equal(t, wantDuplicate, duplicate)
						require.NoError(t, in.Store.Clean(t.Context(), service, store.Retention{}))
						require.Equal(t, 1, in.Stored().Recorded().By(service, name).Count())
					}
				}
			}
		}
	})
}
