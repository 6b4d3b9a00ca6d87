package redis

import (
	"crypto/tls"
	"strings"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/millrace-go/millrace/backends"
)

func TestBadURLsAreRefusedWithoutTheirSecrets(t *testing.T) {
	for urls, want := range map[string]string{
		"redis://u:s3cret%@127.0.0.1:1":                                     "URL 1 is not valid",
		"redis://u:s3cret@127.0.0.1:1/zero":                                 "not valid for mode=single",
		"redis://u:s3cret@127.0.0.1:1?s3cret=1":                             "not valid for mode=single",
		"redis://u:s3cret@127.0.0.1:1?mode=s3cret":                          "must be single, sentinel or cluster",
		"redis://u:s3cret@127.0.0.1:1?mode=sentinel":                        "master_name=NAME",
		"redis://u:s3cret@127.0.0.1:1 redis://127.0.0.1:2":                  "need mode=sentinel or mode=cluster",
		"redis://u:s3cret@127.0.0.1:1?mode=cluster redis://v:w@127.0.0.1:2": "URL 2 differs",
		"rediss://u:s3cret@127.0.0.1:1?skip_verify=true":                    "does not verify",
	} {
		_, err := Transport.New(backends.Settings{URLs: strings.Fields(urls)})
		require.ErrorContains(t, err, want, urls)
		assert.NotContains(t, err.Error(), "s3cret")
	}
	_, err := Transport.New(backends.Settings{URLs: []string{"redis://127.0.0.1:1"}, TLS: &tls.Config{}})
	assert.ErrorContains(t, err, "write rediss://")
}

func TestMetadataComesBackAndDamageIsNoticed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.Custom(func(t *rapid.T) string {
			return strings.Repeat(string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")), rapid.IntRange(1, 300).Draw(t, "times"))
		})
		metadata := message.Metadata(rapid.MapOfN(text, text, 0, 4).Draw(t, "metadata"))
		packed := string(packMetadata(metadata))
		require.Equal(t, metadata, unpackMetadata(packed))
		require.Nil(t, unpackMetadata(packed[:rapid.IntRange(0, len(packed)-1).Draw(t, "cut")]))
	})
	assert.Equal(t, message.Metadata{"a": "bc"}, unpackMetadata("\x81\xa1a\xda\x00\x02bc"), "the forms that only others write")
	assert.Nil(t, unpackMetadata("\xdf\xff\xff\xff\xff"))
}
