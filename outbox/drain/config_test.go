package drain_test

import (
	"context"
	"testing"

	wsql "github.com/ThreeDotsLabs/watermill-sql/v3/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/outbox/drain"
)

func TestDrainNamesWhatIsWrongWithItsConfig(t *testing.T) {
	t.Parallel()
	in := teststore.Open(t, testenv.NewDatabase(t, "sqlite"), 0)
	box, err := outbox.New(t.Context(), in.Store, outbox.Config{Service: "shop"})
	require.NoError(t, err)
	schema, offsets := wsql.DefaultMySQLSchema{}, wsql.DefaultMySQLOffsetsAdapter{}
	done := func(context.Context, string, *message.Message) (bool, error) { return false, nil }
	for want, cfg := range map[string]drain.Config{
		"Schema and":           {Offsets: offsets, Done: done},
		"Offsets are required": {Schema: schema, Done: done},
		"Done is required":     {Schema: schema, Offsets: offsets},
		`Topic "a b"`:          {Schema: schema, Offsets: offsets, Done: done, Topic: "a b"},
	} {
		_, err := drain.Run(t.Context(), in.Pool, box, cfg)
		require.ErrorContains(t, err, want)
	}
	_, err = drain.Run(t.Context(), in.Pool, nil, drain.Config{Schema: schema, Offsets: offsets, Done: done})
	require.ErrorContains(t, err, "the outbox are required")
}
