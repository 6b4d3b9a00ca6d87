package drain

import (
	"encoding/json"
	"fmt"
	"maps"

	wsql "github.com/ThreeDotsLabs/watermill-sql/v3/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/outbox"
)

// forwarded is a message as the application gave it to the stock forwarder.
type forwarded struct {
	offset int64
	topic  string
	msg    *message.Message
}

// unwrap opens the JSON envelope in a row's payload. Watermill does not export its own code for this.
func unwrap(row wsql.Row) (forwarded, error) {
	var envelope struct {
		Topic    string           `json:"destination_topic"`
		ID       string           `json:"uuid"`
		Payload  []byte           `json:"payload"`
		Metadata message.Metadata `json:"metadata"`
	}
	if err := json.Unmarshal(row.Msg.Payload, &envelope); err != nil {
		return forwarded{}, fmt.Errorf("%w: not a forwarder's envelope: %w", outbox.ErrInvalid, err)
	}
	if envelope.Topic == "" {
		return forwarded{}, fmt.Errorf("%w: not a forwarder's envelope: it has no destination_topic", outbox.ErrInvalid)
	}
	msg := message.NewMessage(envelope.ID, envelope.Payload)
	maps.Copy(msg.Metadata, envelope.Metadata)
	return forwarded{offset: row.Offset, topic: envelope.Topic, msg: msg}, nil
}
