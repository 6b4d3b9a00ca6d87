package amqp

import (
	"bufio"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"sync/atomic"
)

// The client library drops its connection at headers that the broker accepts: tables nested more
// than 32 deep, more than 8,192 fields, or a frame that the broker's own headers have pushed past
// the limit. The message would come again for ever, and stall every queue on the connection.
// So a guard reads the stream first, and folds what is unreadable into one opaque header.
const (
	maxDepth         = 30
	maxFields        = 8100
	unreadableHeader = "millrace_unreadable_headers"

	frameHead, frameTail = 7, 1
	contentHeaderFrame   = 2
)

type guard struct {
	net.Conn
	frameSize atomic.Int64 // zero until it is negotiated
	in        *bufio.Reader
	frame     []byte // reused
	unread    []byte
	passing   int // bytes left of a frame that needs no look
}

func newGuard(conn net.Conn) *guard { return &guard{Conn: conn, in: bufio.NewReaderSize(conn, 32<<10)} }

func (g *guard) Read(p []byte) (int, error) {
	if g.passing == 0 && len(g.unread) == 0 {
		if err := g.nextFrame(); err != nil {
			return 0, err
		}
	}
	if g.passing > 0 {
		n, err := g.in.Read(p[:min(len(p), g.passing)])
		g.passing -= n
		return n, err
	}
	n := copy(p, g.unread)
	g.unread = g.unread[n:]
	return n, nil
}

func (g *guard) nextFrame() error {
	head, err := g.in.Peek(frameHead)
	if err != nil {
		return err
	}
	size, limit := frameHead+int(binary.BigEndian.Uint32(head[3:]))+frameTail, int(g.frameSize.Load())
	if head[0] != contentHeaderFrame || limit == 0 {
		g.passing = size
		return nil
	}
	g.frame = slices.Grow(g.frame[:0], size)[:size]
	if _, err := io.ReadFull(g.in, g.frame); err != nil {
		return err
	}
	g.unread = mend(g.frame, limit)
	return nil
}

// mend returns a content header frame that the library can read: nearly always, the same one.
func mend(frame []byte, limit int) []byte {
	start, end, ok := findHeaders(frame)
	if !ok {
		return frame
	}
	if fields := frame[start+4 : end]; len(frame) > limit || !readable(fields, true, 0) {
		fields = fold(fields, limit-(len(frame)-len(fields)))
		frame = slices.Concat(frame[:start], appendLong(nil, fields), frame[end:])
		binary.BigEndian.PutUint32(frame[3:], uint32(len(frame)-frameHead-frameTail)) //nolint:gosec // within a frame
	}
	return frame
}

// findHeaders locates the headers table, length included. Two optional strings come before it.
func findHeaders(frame []byte) (start, end int, ok bool) {
	const flagsAt, hasType, hasEncoding, hasHeaders = frameHead + 12, 0x80, 0x40, 0x20
	if start = flagsAt + 2; len(frame) < start || frame[flagsAt]&hasHeaders == 0 {
		return 0, 0, false
	}
	for _, flag := range []byte{hasType, hasEncoding} {
		if frame[flagsAt]&flag != 0 && start < len(frame) {
			start += 1 + int(frame[start])
		}
	}
	if start+4 > len(frame) {
		return 0, 0, false
	}
	end = start + 4 + int(binary.BigEndian.Uint32(frame[start:]))
	return start, end, end <= len(frame)
}

// fold keeps the fields that are readable and fit, and as much of the rest as fits in one more.
func fold(fields []byte, room int) []byte {
	opaque := append([]byte{byte(len(unreadableHeader))}, unreadableHeader+"S"...)
	room -= len(opaque) + 4
	var kept, rest []byte
	for count := 0; len(fields) > 0; {
		size, ok := fieldSize(fields, true, 0)
		isID := ok && string(fields[1:1+int(fields[0])]) == idHeader
		if ok && len(kept)+size <= room && (count < maxFields || isID && count == maxFields) {
			kept = append(kept, fields[:size]...)
			count++
		} else {
			rest = append(rest, fields[:size]...)
		}
		fields = fields[size:]
	}
	return appendLong(append(kept, opaque...), rest[:max(min(len(rest), room-len(kept)), 0)])
}

func appendLong(to, value []byte) []byte {
	return append(binary.BigEndian.AppendUint32(to, uint32(len(value))), value...) //nolint:gosec // within a frame
}

// readable checks the contents of a table, whose fields are named, or of an array.
func readable(fields []byte, named bool, depth int) bool {
	for count := 0; len(fields) > 0; count++ {
		size, ok := fieldSize(fields, named, depth)
		if !ok || count == maxFields {
			return false
		}
		fields = fields[size:]
	}
	return true
}

// fieldSize measures the first field, and reports whether it is readable.
// One that cannot be measured takes all that is left.
func fieldSize(fields []byte, named bool, depth int) (size int, ok bool) {
	if named {
		size = 1 + int(fields[0])
	}
	if size >= len(fields) {
		return len(fields), false
	}
	kind, value := fields[size], fields[size+1:]
	length, known := valueSize(kind, value)
	if !known || length > len(value) {
		return len(fields), false
	}
	isContainer := kind == 'F' || kind == 'A'
	return size + 1 + length, !isContainer || depth < maxDepth && readable(value[4:length], kind == 'F', depth+1)
}

var fixedSizes = map[byte]int{'V': 0, 't': 1, 'b': 1, 'B': 1, 's': 2, 'u': 2, 'I': 4, 'i': 4, 'f': 4, 'D': 5, 'l': 8, 'd': 8, 'T': 8}

func valueSize(kind byte, value []byte) (size int, known bool) {
	if hasLength := kind == 'S' || kind == 'x' || kind == 'F' || kind == 'A'; hasLength && len(value) >= 4 {
		return 4 + int(binary.BigEndian.Uint32(value)), true
	}
	size, known = fixedSizes[kind]
	return size, known
}
