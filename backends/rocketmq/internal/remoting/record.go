package remoting

import (
	"encoding/binary"
	"errors"
	"net"
	"slices"
	"strings"
)

// A Record is one message as a broker stores it. Its body is a part of the whole pull.
type Record struct {
	Offset int64
	// BornAt is by the producer's clock, and StoredAt by the broker's. Both are in milliseconds.
	BornAt, StoredAt int64
	Body             []byte
	flags            uint32
	properties       []byte
}

const (
	compressedFlag                  = 1
	transactionFlags, committedFlag = 3 << 2, 2 << 2
	bornOnIPv6, storedOnIPv6        = 1 << 4, 1 << 5
	batchFlag                       = 1 << 6 // the body holds a producer's whole batch, as in a topic with queue.type=BatchCQ

	longTopicMagic = 0xdaa320ab // the size of the topic's name has two bytes
)

// Properties returns a new map at each call.
func (r Record) Properties() map[string]string {
	properties := map[string]string{}
	for property := range strings.SplitSeq(string(r.properties), afterValue) {
		if name, value, ok := strings.Cut(property, afterName); ok {
			properties[name] = value
		}
	}
	return properties
}

// Compression returns the type of the body's compression, if it has any.
func (r Record) Compression() (kind uint32, compressed bool) {
	return r.flags >> 8 & 7, r.flags&compressedFlag != 0
}

// Committed reports whether the record was a half message of a transaction.
func (r Record) Committed() bool { return r.flags&transactionFlags == committedFlag }

// DamagedBatch reports whether the body is a batch that could not be split.
func (r Record) DamagedBatch() bool { return r.flags&batchFlag != 0 }

// ReadRecords returns the records from an offset on. A broker sends the whole of a batch that has that offset in it.
func ReadRecords(data []byte, from int64) (records []Record, err error) {
	for all := (scanner{data: data}); len(all.data) > 0; {
		s := all.entry()
		r := s.record()
		if s.short {
			return nil, errors.New("the broker sent an incomplete message")
		}
		if parts := r.parts(); parts != nil {
			records = append(records, slices.DeleteFunc(parts, func(part Record) bool { return part.Offset < from })...)
		} else {
			records = append(records, r)
		}
	}
	return records, nil
}

func (s *scanner) record() (r Record) {
	magic := s.number(4)
	s.take(12) // the checksum, the queue, and the producer's own flag
	r.Offset = s.number(8)
	s.take(8) // the place in the broker's log
	r.flags = uint32(s.number(4))
	r.BornAt = s.number(8)
	s.skipAddress(r.flags&bornOnIPv6 != 0)
	r.StoredAt = s.number(8)
	s.skipAddress(r.flags&storedOnIPv6 != 0)
	s.take(12) // the count of retries, and the place of the half message
	r.Body = s.sized(4)
	if magic == longTopicMagic {
		s.sized(2)
	} else {
		s.sized(1)
	}
	r.properties = s.sized(2)
	return r
}

// parts makes a record of each message in a batch: see [Message.AppendTo]. It returns nil if r is no batch, or a damaged one.
func (r Record) parts() (parts []Record) {
	for batch := (scanner{data: r.Body}); r.flags&batchFlag != 0 && len(batch.data) > 0; {
		s, part := batch.entry(), r
		s.take(12)
		part.Body, part.properties = s.sized(4), s.sized(2)
		if s.short || len(s.data) > 0 {
			return nil
		}
		part.Offset, part.flags = r.Offset+int64(len(parts)), r.flags&^batchFlag
		parts = append(parts, part)
	}
	return parts
}

// A scanner reads big-endian fields. Past the end it returns nothing, and notes that.
type scanner struct {
	data  []byte
	short bool
}

func (s *scanner) take(n int64) (field []byte) {
	if n < 0 || n > int64(len(s.data)) {
		s.data, s.short = nil, true
		return nil
	}
	field, s.data = s.data[:n:n], s.data[n:]
	return field
}

func (s *scanner) number(width int64) int64 {
	var padded [8]byte
	copy(padded[8-width:], s.take(width))
	return int64(binary.BigEndian.Uint64(padded[:]))
}

// sized reads a field that follows its size.
func (s *scanner) sized(width int64) []byte { return s.take(s.number(width)) }

// entry reads a part whose size counts its own four bytes.
func (s *scanner) entry() scanner { return scanner{data: s.take(s.number(4) - 4)} }

func (s *scanner) skipAddress(isIPv6 bool) {
	const port = 4
	if s.take(net.IPv4len + port); isIPv6 {
		s.take(net.IPv6len - net.IPv4len)
	}
}
