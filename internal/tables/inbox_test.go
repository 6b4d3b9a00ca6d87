package tables_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/digest"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
)

func record(handler, id string) tables.Record {
	return tables.Record{InboxKey: tables.InboxKey{Service: "shop", Handler: handler, Topic: "paid", ID: id}, Outcome: tables.Handled}
}

// Each id is recorded in one round and not in the other, while the history has them all.
func TestEveryReaderOfTheInboxTellsIDsApart(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		ctx, s, all := t.Context(), in.DB.Pool(), teststore.AwkwardIDs()
		in.Stored().SendIDs("till", "paid", all...)
		for round, handler := range []string{"stock", "books"} {
			var records []tables.Record
			var done, missed []string
			for i, id := range all {
				if i%2 != round {
					missed = append(missed, id)
					continue
				}
				r := record(handler, id)
				r.Digest = "12345678" + digest.KeyMark(handler)
				records, done = append(records, r), append(done, id)
			}
			for _, wantNew := range []bool{true, false} {
				isNew, err := tables.Inbox.Insert(ctx, s, records...)
				require.NoError(t, err)
				require.Equal(t, wantNew, isNew)
			}

			sub := tables.Subscription{Service: "shop", Handler: handler, Topic: "paid"}
			traced, err := tables.Traced(ctx, s, sub, all)
			require.NoError(t, err)
			for _, id := range all {
				key := record(handler, id).InboxKey
				digests, err := tables.Inbox.Among(ctx, s, key)
				require.NoError(t, err)
				assert.Equal(t, slices.Contains(done, id), digests[key] == records[0].Digest, "%q", id)
				assert.Equal(t, slices.Contains(done, id), traced[id], "%q", id)
			}

			var gaps, ofKey []string
			for sent, err := range tables.FirstCopies(ctx, s, tables.Window{Service: "till", Since: time.UnixMicro(0), Until: time.Now(), MissedBy: &sub}) {
				require.NoError(t, err)
				gaps = append(gaps, sent.MessageID)
			}
			assert.ElementsMatch(t, missed, gaps)
			require.NoError(t, tables.Erasure.MessagesOf(ctx, s, handler, func(m tables.MessageRef) { ofKey = append(ofKey, m.ID) }))
			assert.ElementsMatch(t, done, ofKey)
		}

		in.DB.Advance(time.Hour)
		require.NoError(t, tables.Inbox.Expire(ctx, in.DB.DB, "shop", time.Minute))
		require.Equal(t, len(all), in.Stored().Recorded().Count(), "the history needs them")
		in.Stored().Sent().Delete()
		require.NoError(t, tables.Inbox.Expire(ctx, in.DB.DB, "shop", time.Minute))
		require.Zero(t, in.Stored().Recorded().Count())
	})
}

func TestTheInboxCountsByExactTimes(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		ctx, s := t.Context(), in.DB.Pool()
		in.DB.Freeze()
		now := in.Stored().Now()
		crowd := teststore.Crowd{Size: 200, Start: now.Add(-20*time.Second + time.Millisecond), Step: 100 * time.Millisecond}
		for _, names := range [][3]string{{"shop", "books", "paid"}, {"shop", "books", "refunded"}, {"shop", "stock", "paid"}, {"till", "books", "paid"}} {
			in.Stored().RecordCrowd(names[0], names[1], names[2], crowd)
		}

		counts, err := tables.Inbox.CountSteps(ctx, s, "shop", tables.Steps{Start: now.Add(-21 * time.Second), Length: 1500 * time.Millisecond, Count: 3})
		require.NoError(t, err)
		assert.Equal(t, []int64{15, 45, 45}, counts)
		rates, err := tables.Inbox.Rates(ctx, s, "shop", now.Add(-5*time.Second), now)
		require.NoError(t, err)
		assert.Equal(t, map[string]float64{"books": 20, "stock": 10}, rates)
		for limit, want := range map[int64]int64{1000: 60, 40: 40} {
			n, err := tables.Inbox.CountRecent(ctx, s, "shop", "books", 3*time.Second, limit)
			require.NoError(t, err)
			assert.Equal(t, want, n)
		}
		require.NoError(t, tables.Inbox.Expire(ctx, in.DB.DB, "shop", 7*time.Second))
		assert.Equal(t, 3*70+200, in.Stored().Recorded().Count())
	})
}
