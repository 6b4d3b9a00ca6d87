package kafka

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/internal/wire"
	"github.com/millrace-go/millrace/internal/wire/codecs"
)

const (
	// droppedHeader has the size of a value that sift has left out.
	droppedHeader = "millrace_dropped_bytes"
	// mostSifted bounds the time that one batch can take.
	mostSifted = 2 << 30
)

// Snappy is missing because it cannot be read as a stream.
var openers = map[kgo.CompressionCodecType]wire.Opener{kgo.CodecGzip: wire.Gzip, kgo.CodecLz4: codecs.LZ4, kgo.CodecZstd: codecs.Zstd}

// sift reads a batch that is too large to unpack, and leaves out the values of its largest records, so that the others get through.
// It reports false if that is not enough.
func (f *fetcher) sift(packed []byte, open wire.Opener) (batch []byte, ok bool) {
	content, err := open(packed)
	if err != nil {
		return nil, false
	}
	defer content.Close()
	in, left := bufio.NewReaderSize(content, recordOverhead), int64(mostSifted)
	for {
		size, err := binary.ReadVarint(in)
		if left -= size; err != nil || size <= 0 || left < 0 {
			return batch, errors.Is(err, io.EOF)
		}
		var record []byte
		if size <= int64(f.largestRecord) {
			record = make([]byte, size)
			_, err = io.ReadFull(in, record)
		} else {
			record, err = withoutValue(in, size)
		}
		if batch = append(binary.AppendVarint(batch, int64(len(record))), record...); err != nil || len(batch) > f.largestBatch {
			return nil, false
		}
	}
}

// withoutValue reads a record: one byte of attributes, its time, its offset, its key, its value and its headers.
func withoutValue(in *bufio.Reader, size int64) ([]byte, error) {
	head, _ := in.Peek(recordOverhead) // the record is longer, so a short read fails below
	at, damaged := 1, false
	number := func() int64 {
		n, width := binary.Varint(head[min(at, len(head)):])
		at, damaged = at+max(width, 0), damaged || width <= 0
		return n
	}
	number()
	number()
	key := number()
	at += int(min(max(key, 0), recordOverhead))
	record := append(append([]byte{}, head[:min(at, len(head))]...), 0) // an empty value
	value := number()
	rest := size - int64(at) - value
	if damaged || value < 0 || rest <= 0 || rest > recordOverhead {
		return nil, kgo.ErrMaxDecompress
	}
	headers := make([]byte, rest)
	_, _ = in.Discard(at + int(value)) // if this fails, so does the next read
	if _, err := io.ReadFull(in, headers); err != nil {
		return nil, err
	}
	count, width := binary.Varint(headers)
	record = append(binary.AppendVarint(record, count+1), headers[max(width, 0):]...)
	for _, text := range []string{droppedHeader, strconv.FormatInt(value, 10)} {
		record = append(binary.AppendVarint(record, int64(len(text))), text...)
	}
	return record, nil
}
