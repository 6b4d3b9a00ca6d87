package poison_test

import (
	"context"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/poison"
)

// Promise: Nothing vanishes.
func TestAnyMessageIsStoredWhole(t *testing.T) {
	eachHandler(t, func(t *testing.T, s *handler) {
		size := 1 << 20
		if s.Driver == "mysql" {
			size = 17 << 20 // past MariaDB's max_allowed_packet
		}
		noise := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
		long := string(noise[:300_000])
		huge := message.NewMessage(long, noise)
		huge.Metadata = keyed("", long).Metadata
		huge.Metadata[long] = long

		for _, msg := range []*message.Message{huge, keyed(long+"x", "k"), message.NewMessage("", nil), keyed("\x00\xff'", "\x00"), {UUID: "no metadata"}} {
			f := failure(msg)
			f.Error, f.Reason = "\x00"+long, "\xffa reason that goes on and on"
			f.Attempts = []poison.Attempt{{Number: 1, At: time.Unix(1, 0).UTC(), Error: "panic: \x00", Stack: "main.go:1", Left: 2}}
			got := s.get(s.add(f))
			require.True(t, msg.Equals(got.Message))
			require.Equal(t, poison.Failed, got.Reason)
			require.Len(t, msg.Payload, got.Size)
			require.Equal(t, f.Attempts, got.Attempts)
			require.True(t, utf8.ValidString(got.Error) && len(got.Error) < 10_000)
		}
		n, err := s.Poison.Count(t.Context(), poison.Filter{MessageID: long, Key: long})
		require.NoError(t, err)
		require.Equal(t, 1, n)
	})
}

func TestSecondCopyAddsNoEntry(t *testing.T) {
	eachHandler(t, func(t *testing.T, s *handler) {
		first := s.add(failure(keyed("a", "")))
		require.Equal(t, first, s.add(failure(keyed("a", ""))))
		other := s.add(failure(message.NewMessage("a", []byte("another payload"))))
		require.NotEqual(t, first, other)
		nameless := s.add(failure(keyed("", "")))
		require.NotEqual(t, nameless, s.add(failure(keyed("", ""))), "without an id nothing says that they are one")

		require.NoError(t, s.Poison.Replay(t.Context(), first))
		require.Greater(t, s.add(failure(keyed("a", ""))), other, "it failed again")
	})
}

func TestAddSchedulesCompensation(t *testing.T) {
	eachHandler(t, func(t *testing.T, s *handler) {
		f := failure(keyed("a", "k"))
		f.Compensate = true
		s.add(f)
		s.add(f)
		require.Equal(t, 1, s.Stored().Queued().InQueue(tables.CompensationQueue("shop", "stock")).Count())

		f.Handler = strings.Repeat("x", 101)
		require.ErrorContains(t, s.Poison.Add(t.Context(), f), "handler name")
	})
}

// MySQL keeps the locks on the rows that a locking read only passes over.
func TestACopyIsFoundWhileAnotherHandlerLooksForItsOwn(t *testing.T) {
	eachHandler(t, func(t *testing.T, s *handler) {
		ours, theirs := failure(keyed("1", "")), failure(keyed("1", ""))
		theirs.Handler = "mail"
		s.add(ours)
		s.add(theirs)

		require.NoError(t, s.DB.Tx(t.Context(), func(ctx context.Context, tx *sqldb.Tx) error {
			found, err := tables.Poison.LockCopy(ctx, tx, tables.Entry{Service: "shop", Handler: "mail", Topic: topic}, theirs.Message)
			require.True(t, found)
			if s.Driver != "sqlite" { // which has one writer at a time
				s.add(ours)
			}
			return err
		}))
		s.add(ours)
		require.Equal(t, 2, s.Stored().Poison().Count())
	})
}
