package wire

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
)

// An Opener returns a reader of what was compressed.
type Opener func(packed []byte) (io.ReadCloser, error)

// Gzip is an [Opener].
func Gzip(packed []byte) (io.ReadCloser, error) { return gzip.NewReader(bytes.NewReader(packed)) }

// Zlib is an [Opener].
func Zlib(packed []byte) (io.ReadCloser, error) { return zlib.NewReader(bytes.NewReader(packed)) }

// Unpack replaces a compressed payload with at most limit bytes. If it cannot, it calls [Refuse] and reports false.
func Unpack(msg *message.Message, method string, open Opener, limit int) bool {
	var payload []byte
	content, err := open(msg.Payload)
	if err == nil {
		defer content.Close()
		payload, err = io.ReadAll(io.LimitReader(content, int64(limit)+1))
	}
	switch {
	case err != nil:
		Refuse(msg, fmt.Sprintf("the payload is marked as %s, but cannot be unpacked (%v): mend the producer", method, err))
	case len(payload) > limit:
		Refuse(msg, fmt.Sprintf("the %s payload unpacks to more than the limit of %d bytes: raise limits.payload", method, limit))
	default:
		msg.Payload = payload
		return true
	}
	return false
}

// Refuse keeps the message from handlers. The router makes it poison, with the payload as it is.
func Refuse(msg *message.Message, causeAndFix string) {
	msg.Metadata[envelope.Unreadable] = causeAndFix + ", and replay this message with a corrected payload"
}
