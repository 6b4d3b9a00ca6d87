package outbox_test

import (
	"database/sql"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/components/delay"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/outbox"
)

func TestEachLimitRefusesAndLeavesTheTransactionUsable(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		long, tx := strings.Repeat("x", 256), s.Begin()
		for want, bad := range map[string]*message.Message{
			"payload is 4194305 bytes and the limit is 4194304": outbox.NewMessage(make([]byte, 4<<20+1)),
			"id is 256 bytes and the limit is 255":              msg(long),
			": key is 256 bytes and the limit is 255":           msg("m", outbox.Key(long)),
			"metadata key is 256 bytes and the limit is 255":    msg("m", outbox.Metadata(long, "")),
			"the limit is 65536: move it to the payload":        msg("m", outbox.Metadata("k", strings.Repeat(long, 256))),
			`bad delay: time: invalid duration "soon"`:          msg("m", outbox.Metadata(delay.DelayedForKey, "soon")),
			"bad delay: parsing time":                           msg("m", outbox.At(time.Now().AddDate(10000, 0, 0))),
		} {
			err := s.Outbox.Add(t.Context(), tx, topic, msg("its good neighbour"), bad)
			require.ErrorIs(t, err, outbox.ErrInvalid)
			require.ErrorContains(t, err, want)
			_, err = s.Outbox.Prepare(t.Context(), topic, bad)
			require.ErrorContains(t, err, want)
		}
		for _, name := range []string{"", "order paid", "paid'; --", "\xff\x00", long[:101]} {
			err := s.Outbox.Add(t.Context(), tx, name, msg("m"))
			require.ErrorIs(t, err, outbox.ErrInvalid)
			require.ErrorContains(t, err, "use 1 to 100 characters")
			result, err := s.Outbox.Cancel(t.Context(), tx, name, long)
			require.NoError(t, err)
			require.Equal(t, outbox.NotFound, result)
		}
		require.ErrorContains(t, s.Outbox.Add(t.Context(), (*sql.Tx)(nil), topic, msg("m")), "the transaction is nil")

		require.NoError(t, s.Outbox.Add(t.Context(), tx, topic, msg("after all that")))
		require.NoError(t, tx.Commit())
		require.Equal(t, []string{"after all that"}, sentIDs(s, forwarding(s), 0))
	})
}

// Promise: Data is exact.
func TestBytesArriveExactly(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		largest := make([]byte, 4<<20)
		_, _ = rand.NewChaCha8([32]byte{}).Read(largest)
		want := map[string]*message.Message{}
		for _, text := range []string{`{"b": 1.10,  "a": 1e2}`, "\xff\x00\x80", `'; DROP TABLE x; -- \`, "$1 ? {now}", "3:a:b", "🙂 ", string(largest[:255])} {
			want[text] = outbox.NewMessage([]byte(text), outbox.ID(text), outbox.Key(text), outbox.Metadata(text, text), outbox.Metadata("", ""))
		}
		want["empty"] = outbox.NewMessage(nil, outbox.ID("empty"))
		want["largest"] = outbox.NewMessage(largest, outbox.ID("largest"))
		before := time.Now()
		for _, m := range want {
			publish(s, m)
		}

		to := forwarding(s)
		require.Len(t, sentIDs(s, to, 0), len(want))
		for _, got := range to.messages() {
			require.WithinRange(t, envelope.Published(got), before, time.Now())
			delete(got.Metadata, envelope.PublishedAt)
			require.True(t, got.Equals(want[got.UUID]), "%q", got.UUID)
		}
	})
}
