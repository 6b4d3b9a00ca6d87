package nats

import (
	"cmp"
	"fmt"
	"net/textproto"
	"net/url"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/wire"
)

// This is a stored format. It has no Nats-Msg-Id, by which the server would drop a message that is sent again on purpose.
const (
	idHeader = "_watermill_message_uuid" // watermill-nats's
	// What a header cannot carry as it is travels percent-encoded: the id under escapedID, and metadata under escapedPrefix.
	escapedID, escapedPrefix = "millrace_escaped", "millrace_escaped_"
	serverPrefix             = "Nats-"
)

func isPlainValue(value string) bool {
	return !strings.ContainsAny(value, "\r\n") && textproto.TrimString(value) == value
}

// isPlainKey is false for the headers that are orders to the server, and for Status, which clients take for the server's answer.
func isPlainKey(key string) bool {
	return key != "" && key != idHeader && key != "Status" && !strings.HasPrefix(key, serverPrefix) && !strings.HasPrefix(key, escapedID) &&
		!strings.ContainsFunc(key, func(c rune) bool { return c <= ' ' || c > '~' }) && !strings.ContainsAny(key, `"()/,:;<=>?@[\]{}`)
}

func asSent(subject string, msg *message.Message) wire.Sent {
	return wire.Sent{Topic: subject, ID: msg.UUID, Key: []byte(msg.Metadata[envelope.Key]), Body: msg.Payload}
}

func encode(subject string, msg *message.Message) *nats.Msg {
	msg = wire.NATS.Apply(msg)
	header := make(nats.Header, len(msg.Metadata)+2)
	for key, value := range msg.Metadata {
		switch {
		case key == envelope.StandInID:
		case isPlainKey(key) && isPlainValue(value):
			header.Set(key, value)
		default:
			header.Set(escapedPrefix+url.QueryEscape(key), url.QueryEscape(value))
		}
	}
	if header.Set(wire.OriginHeader, string(asSent(subject, msg).Origin())); isPlainValue(msg.UUID) {
		header.Set(idHeader, msg.UUID)
	} else {
		header.Set(escapedID, url.QueryEscape(msg.UUID))
	}
	return &nats.Msg{Subject: subject, Header: header, Data: msg.Payload}
}

func decode(stream string, raw *jetstream.RawStreamMsg) *message.Message {
	msg := message.NewMessage(cmp.Or(raw.Header.Get(idHeader), unescape(raw.Header.Get(escapedID))), raw.Data)
	for key, values := range raw.Header {
		if name, escaped := strings.CutPrefix(key, escapedPrefix); escaped {
			msg.Metadata[unescape(name)] = unescape(values[0])
		} else if key != idHeader && key != escapedID && key != wire.OriginHeader && !strings.HasPrefix(key, serverPrefix) {
			msg.Metadata[key] = strings.Join(values, ", ")
		}
	}
	derived := wire.Origin(raw.Header.Get(wire.OriginHeader)).Disowns(asSent(raw.Subject, msg))
	if derived {
		delete(msg.Metadata, envelope.Key)
		delete(msg.Metadata, envelope.Unordered)
	} else if msg.UUID != "" {
		return msg
	}
	switch id := raw.Header.Get(jetstream.MsgIDHeader); {
	case !derived && wire.UseStandardID(msg, raw.Subject):
	case !derived && id != "": // it need be unique only for two minutes, so the content counts too
		msg.UUID = wire.WithContent(id, msg)
	case derived || !wire.UseIDHeader(msg): // the time tells the message from one that had its number before a wipe
		wire.StandIn(msg, fmt.Sprintf("%s/%d@%d", envelope.Clip(stream, 200), raw.Sequence, raw.Time.UnixMilli()))
	}
	msg.Metadata[envelope.PublishedAt] = cmp.Or(msg.Metadata[envelope.PublishedAt], raw.Time.UTC().Format(time.RFC3339Nano))
	return msg
}

func unescape(text string) string {
	if plain, err := url.QueryUnescape(text); err == nil {
		return plain
	}
	return text
}
