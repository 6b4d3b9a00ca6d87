package heal

import (
	"hash/crc32"
	"strconv"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
)

// A Label is what the header [envelope.Number] says. The zero value stands for a message that has none.
type Label struct {
	// log names the publisher's history, and address the place in the broker that it sent to.
	log, address int64
	number       int64
	// at is when the publisher took the message from its outbox. For a resent one, it is when it was first sent.
	at int64
	// prev is the number of the key's message before this one, or 0. prevAt is when that was sent, or 0 if both went in one series.
	prev, prevAt int64
	resent       int64
}

func (l *Label) fields() [7]*int64 {
	return [...]*int64{&l.log, &l.address, &l.number, &l.at, &l.prev, &l.prevAt, &l.resent}
}

// put writes the fields in base 36, with dots between them, and without the zeros at the end. It is a wire format.
func (l Label) put(msg *message.Message) {
	var room [96]byte
	text, end := room[:0], 0
	for _, field := range l.fields() {
		if text = strconv.AppendInt(text, *field, 36); *field != 0 {
			end = len(text)
		}
		text = append(text, '.')
	}
	msg.Metadata[envelope.Number] = string(text[:end])
}

// Peel takes the label off a message, so that no handler sees it. Whatever does not parse counts as no label.
func Peel(msg *message.Message) (l Label) {
	text, found := msg.Metadata[envelope.Number]
	if !found {
		return l
	}
	delete(msg.Metadata, envelope.Number)
	for _, field := range l.fields() {
		if text == "" {
			break
		}
		var word string
		word, text, _ = strings.Cut(text, ".")
		n, err := strconv.ParseUint(word, 36, 62)
		if err != nil {
			return Label{}
		}
		*field = int64(n)
	}
	if l.log == 0 || l.number == 0 || l.prev == l.number {
		return Label{}
	}
	return l
}

// A Route is how a topic lies in the broker. Services may call it by different names.
type Route struct {
	// Address is the broker's topic or exchange.
	Address string `json:"address"`
	// Key is the AMQP routing key that the topic is sent or bound with.
	Key string `json:"key,omitempty"`
	// Exact and Pattern say how the binding compares keys. With neither it takes all.
	Exact   bool `json:"exact,omitempty"`
	Pattern bool `json:"pattern,omitempty"`
}

// Takes reports whether a subscription on this route gets a message with the routing key.
func (r Route) Takes(key string) bool {
	return key == r.Key || !r.Exact && (!r.Pattern || envelope.MatchesPattern(r.Key, key))
}

// hash tells a label of this route from one that a stream processor has copied to a record of another topic.
func (r Route) hash() int64 { return int64(crc32.ChecksumIEEE([]byte(r.Address))) }
