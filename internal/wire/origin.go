// Package wire is what it takes to exchange messages with other programs: which id to trust, how to unpack a payload, content types and CloudEvents.
package wire

import (
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"
	"strings"
)

// OriginHeader holds an [Origin]. It is no part of a message's metadata.
const OriginHeader = "millrace_origin"

// Sent is a message as a broker carries it.
type Sent struct {
	// Topic is the broker's name for where the message was sent.
	Topic, ID string
	Key, Body []byte
}

// An Origin says which message an id belongs to, because stream processors copy every header to the messages that they derive.
// It has a checksum of the id, one of the key and the body, and the topic. This is a stored format.
type Origin string

const sumLength = 8

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(first, second []byte) string {
	var sum [sumLength / 2]byte
	binary.BigEndian.PutUint32(sum[:], crc32.Update(crc32.Checksum(first, castagnoli), castagnoli, second))
	return hex.EncodeToString(sum[:])
}

// Origin returns what a sender adds to the message.
func (s Sent) Origin() Origin {
	return Origin(checksum([]byte(s.ID), nil) + checksum(s.Key, s.Body) + "@" + s.Topic)
}

// Names reports whether the origin is about this id. If not, someone has passed it on with an id of their own, or it is empty.
func (o Origin) Names(id string) bool {
	return len(o) > 2*sumLength && string(o[:sumLength]) == checksum([]byte(id), nil)
}

// Disowns reports whether the message has the id of another one: it is on another topic, and its key or its body differs.
// An unchanged message keeps its id on any topic, so mirrors, renamed topics and dead-letter queues need no setting.
func (o Origin) Disowns(s Sent) bool {
	sums, topic, _ := strings.Cut(string(o), "@")
	return len(sums) == 2*sumLength && topic != s.Topic && o.Names(s.ID) && sums[sumLength:] != checksum(s.Key, s.Body)
}
