package poison_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/poison"
)

func TestFilters(t *testing.T) {
	eachHandler(t, func(t *testing.T, s *handler) {
		ctx := t.Context()
		a := s.add(poison.Failure{Handler: "stock", Topic: "paid", Message: keyed("a", "k"), Error: "100% Gone"})
		s.DB.Advance(time.Hour)
		b := s.add(poison.Failure{Handler: "Stock", Topic: "paid", Message: keyed("b", "K"), Error: "100 gone", Reason: poison.Crashed})
		s.add(poison.Failure{Topic: "sent", Message: keyed("c", ""), Reason: poison.Unroutable})
		require.NoError(t, s.Poison.Discard(ctx, s.add(failure(keyed("d", "")))))
		other, err := poison.New(s.Store, "Shop")
		require.NoError(t, err)
		require.NoError(t, other.Add(ctx, failure(keyed("e", "k"))))

		for _, c := range []struct {
			filter poison.Filter
			want   string
		}{
			{poison.Filter{}, "abc"},
			{poison.Filter{AnyState: true}, "abcd"},
			{poison.Filter{State: poison.Discarded}, "d"},
			{poison.Filter{Handler: "stock"}, "a"},
			{poison.Filter{Unsent: true}, "c"},
			{poison.Filter{Topic: "paid"}, "ab"},
			{poison.Filter{Topic: "paid", Reason: poison.Failed}, "a"},
			{poison.Filter{MessageID: "b"}, "b"},
			{poison.Filter{Key: "k"}, "a"},
			{poison.Filter{Error: "0%"}, "a"},
			{poison.Filter{Error: "gone"}, "b"},
			{poison.Filter{Since: s.get(b).At}, "bc"},
			{poison.Filter{Until: s.get(b).At}, "a"},
			{poison.Filter{Limit: 2}, "ab"},
			{poison.Filter{After: a, Limit: 1}, "b"},
			{poison.Filter{Topic: "\xff\x00", Handler: "' OR ''='", Error: "\xff"}, ""},
		} {
			entries, err := s.Poison.List(ctx, c.filter)
			require.NoError(t, err)
			var got string
			for _, e := range entries {
				got += e.MessageID
			}
			require.Equal(t, c.want, got, "%+v", c.filter)
		}
		n, err := s.Poison.Count(ctx, poison.Filter{Limit: 1})
		require.NoError(t, err)
		require.Equal(t, 3, n)

		_, err = other.Get(ctx, a)
		require.ErrorIs(t, err, poison.ErrNotFound)
		require.ErrorIs(t, other.Replay(ctx, a), poison.ErrNotFound)
	})
}
