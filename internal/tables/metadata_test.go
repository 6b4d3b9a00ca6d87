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

func TestTheTimeOfPublishingIsPackedOnlyIfItsTextComesBack(t *testing.T) {
	for text, stored := range map[string]string{
		"1970-01-01T00:00:00.000000258Z": "@\x00\x00\x00\x00\x00\x00\x01\x021:a1:b",
		"2026-01-02T03:04:05.10Z":        "1:a1:b21:millrace_published_at23:2026-01-02T03:04:05.10Z",
		"2026-01-02T03:04:05+01:00":      "1:a1:b21:millrace_published_at25:2026-01-02T03:04:05+01:00",
		"9999-01-02T03:04:05Z":           "1:a1:b21:millrace_published_at20:9999-01-02T03:04:05Z",
		"":                               "1:a1:b21:millrace_published_at0:",
	} {
		metadata := message.Metadata{"a": "b", envelope.PublishedAt: text}
		require.Equal(t, stored, string(encodeMetadata(metadata)))
		require.Equal(t, metadata, decodeMessage(nil, []byte(stored), nil).Metadata)
	}
}

func FuzzMetadataIsDecodedOrKeptWhole(f *testing.F) {
	for _, seed := range []string{"", "1:a1:b", "1:a", "-1:a", "99999999999:a", "1:a2:b", ":", "{}", "0:0:", "@", "@12345678", "@123456781:a", "@123456781:a1:b"} {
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
