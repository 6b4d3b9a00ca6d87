// Package codecs opens the compressions of Kafka and RocketMQ. It is apart from package wire, so that other programs do not link them.
package codecs

import (
	"bytes"
	"io"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// LZ4 is a wire.Opener.
func LZ4(packed []byte) (io.ReadCloser, error) {
	return io.NopCloser(lz4.NewReader(bytes.NewReader(packed))), nil
}

// Zstd is a wire.Opener. A decoder allocates the window that the data asks for, and the highest level of compression asks for 128 MiB.
func Zstd(packed []byte) (io.ReadCloser, error) {
	content, err := zstd.NewReader(bytes.NewReader(packed), zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxWindow(128<<20))
	if err != nil {
		return nil, err
	}
	return content.IOReadCloser(), nil
}
