package rocketmq

import (
	"encoding/binary"
	"errors"
	"net"
	"slices"

	"github.com/apache/rocketmq-client-go/v2/primitive"
)

// A record is one message as a broker stores it.
type record []byte

// Where a record has the fields that are read before it is decoded.
const (
	offsetAt   = 20
	flagsAt    = 36
	storedAt   = 56 // after an IPv4 address
	bodySizeAt = 84 // after two
	minRecord  = 91
)

const (
	transactionFlags, committedFlag = 3 << 2, 2 << 2
	batchFlag                       = 1 << 6 // the body holds a producer's whole batch, as in a topic with queue.type=BatchCQ
)

// splitRecords returns the records from an offset on. A broker sends the whole of a batch that has that offset in it.
func splitRecords(data []byte, from int64) (records []record, err error) {
	for len(data) > 0 {
		size := 0
		if len(data) >= minRecord {
			size = int(binary.BigEndian.Uint32(data))
		}
		if size < minRecord || size > len(data) {
			return nil, errors.New("the broker sent an incomplete message")
		}
		if r := record(data[:size]); r.flags()&batchFlag == 0 {
			records = append(records, r)
		} else if parts := r.parts(); parts != nil {
			records = append(records, slices.DeleteFunc(parts, func(part record) bool { return part.offset() < from })...)
		} else {
			records = append(records, r) // it becomes poison
		}
		data = data[size:]
	}
	return records, nil
}

func (r record) offset() int64 { return int64(binary.BigEndian.Uint64(r[offsetAt:])) }

func (r record) flags() uint32 { return binary.BigEndian.Uint32(r[flagsAt:]) }

// extra is how far the address that a flag describes moves the fields after it.
func (r record) extra(isV6 uint32) int {
	if r.flags()&isV6 != 0 {
		return net.IPv6len - net.IPv4len
	}
	return 0
}

// storedAt is in milliseconds, by the broker's clock.
func (r record) storedAt() int64 {
	return int64(binary.BigEndian.Uint64(r[storedAt+r.extra(primitive.FlagBornHostV6):]))
}

// parts makes a record of each message in a batch, or returns nil if the batch is damaged.
// Such a message has its size, 12 bytes that say nothing here, and its body and its properties, each after its size.
func (r record) parts() (parts []record) {
	head := r[:bodySizeAt+r.extra(primitive.FlagBornHostV6)+r.extra(primitive.FlagStoreHostV6)]
	rest := r[len(head)+4:]
	bodySize := binary.BigEndian.Uint32(r[len(head):])
	batch, topic := rest[:bodySize], rest[bodySize:][:1+int(rest[bodySize])]
	for len(batch) > 0 {
		if len(batch) < 22 {
			return nil
		}
		size, bodyEnd := int(binary.BigEndian.Uint32(batch)), 20+int(binary.BigEndian.Uint32(batch[16:]))
		if size > len(batch) || bodyEnd+2 > size || bodyEnd+2+int(binary.BigEndian.Uint16(batch[bodyEnd:])) != size {
			return nil
		}
		part := slices.Concat(head, batch[16:bodyEnd], topic, batch[bodyEnd:size])
		binary.BigEndian.PutUint32(part, uint32(len(part)))
		binary.BigEndian.PutUint64(part[offsetAt:], uint64(r.offset())+uint64(len(parts)))
		binary.BigEndian.PutUint32(part[flagsAt:], r.flags()&^batchFlag)
		parts, batch = append(parts, part), batch[size:]
	}
	return parts
}
