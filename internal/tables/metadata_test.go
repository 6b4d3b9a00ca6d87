package tables

import (
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/envelope"
)

func TestStoredFormatOfMetadata(t *testing.T) {
	require.Equal(t, "0:1:\xff1:a3:1:b", string(encodeMetadata(message.Metadata{"a": "1:b", "": "\xff"})))
}

func FuzzMetadataIsDecodedOrKeptWhole(f *testing.F) {
	for _, seed := range []string{"", "1:a1:b", "1:a", "-1:a", "99999999999:a", "1:a2:b", ":", "{}", "0:0:"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, stored []byte) {
		msg := decodeMessage(nil, stored, nil)
		if envelope.Intact(msg) != nil && len(msg.Metadata) == 1 {
			require.Contains(t, string(stored), msg.Metadata[envelope.Corrupt])
		}
		require.Equal(t, len(stored) == 0, len(msg.Metadata) == 0)
		require.Equal(t, msg.Metadata, decodeMessage(nil, encodeMetadata(msg.Metadata), nil).Metadata)
	})
}
