package amqp

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/wire"
)

// Spring AMQP marks a batch with these headers. In its body, each message follows its size.
const (
	batchFormatHeader, batchFormat = "springBatchFormat", "lengthHeader4"
	batchSizeHeader                = "amqp_batchSize"
	// maxBatchHeaders bounds memory, because each message of a batch gets a copy of the headers.
	maxBatch, maxBatchHeaders = 10_000, 1_000_000
)

var openers = map[string]wire.Opener{"gzip": wire.Gzip, "x-gzip": wire.Gzip, "zip": openZip, "deflate": wire.Zlib}

// otherCompressions are listed because content_encoding more often names a character set.
var otherCompressions = []string{"br", "bzip2", "compress", "lz4", "lzma", "snappy", "xz", "zstd"}

func openZip(packed []byte) (io.ReadCloser, error) {
	archive, err := zip.NewReader(bytes.NewReader(packed), int64(len(packed)))
	if err != nil {
		return nil, err
	}
	if len(archive.File) != 1 {
		return nil, fmt.Errorf("it has %d files, not one", len(archive.File))
	}
	return archive.File[0].Open()
}

// decompress returns what is left of the encoding. Spring puts each compression in front, as in "gzip, UTF-8" or "gzip:UTF-8".
func decompress(msg *message.Message, encoding string, limit int) string {
	for encoding != "" {
		end := strings.IndexAny(encoding+",", ",:")
		method := strings.ToLower(strings.TrimSpace(encoding[:end]))
		if slices.Contains(otherCompressions, method) {
			wire.Refuse(msg, fmt.Sprintf("the payload is compressed with %s, which Millrace cannot unpack: make the producer use gzip, zip or deflate", method))
		}
		if open := openers[method]; open == nil || !wire.Unpack(msg, method, open, limit) {
			break
		}
		delete(msg.Metadata, "springAutoDecompress") // passed on, it would make Spring unpack again
		encoding = strings.TrimLeft(encoding[end:], ",: ")
	}
	return encoding
}

// splitBatch returns the payloads of a Spring batch, or nil if the message is none or cannot be split.
func splitBatch(msg *message.Message, format string) (payloads [][]byte) {
	if format == "" || msg.Metadata[envelope.Unreadable] != "" {
		return nil
	}
	refuse := func(cause string) [][]byte {
		wire.Refuse(msg, "the payload is a Spring batch "+cause)
		return nil
	}
	if format != batchFormat {
		return refuse(fmt.Sprintf("of the unknown format %q: make the producer use SimpleBatchingStrategy", envelope.Clip(format, 50)))
	}
	most := min(maxBatch, maxBatchHeaders/(1+len(msg.Metadata)))
	for rest := []byte(msg.Payload); len(rest) > 0 || payloads == nil; {
		if len(rest) < 4 || int64(binary.BigEndian.Uint32(rest)) > int64(len(rest)-4) {
			return refuse("that is cut short: mend the producer")
		}
		if len(payloads) == most {
			return refuse(fmt.Sprintf("of more than %d messages: lower the producer's batch size", most))
		}
		end := 4 + binary.BigEndian.Uint32(rest)
		payloads, rest = append(payloads, rest[4:end:end]), rest[end:]
	}
	delete(msg.Metadata, batchFormatHeader)
	delete(msg.Metadata, batchSizeHeader)
	return payloads
}
