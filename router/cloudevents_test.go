//go:build integration

package router_test

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
)

type cloudEvent struct {
	ID     string          `json:"id"`
	Source string          `json:"source"`
	Type   string          `json:"type"`
	Data   json.RawMessage `json:"data"`
	Binary []byte          `json:"data_base64"`
}

func readCloudEvent(metadata message.Metadata, payload []byte) (e cloudEvent, err error) {
	if strings.HasPrefix(strings.ToLower(metadata["content_type"]), "application/cloudevents") { // structured mode
		if err := json.Unmarshal(payload, &e); err != nil {
			return e, err
		}
		if e.Binary != nil {
			e.Data = e.Binary
		}
	} else { // binary mode
		header := func(name string) string { return cmp.Or(metadata["cloudEvents_"+name], metadata["cloudEvents:"+name]) }
		e = cloudEvent{ID: header("id"), Source: header("source"), Type: header("type"), Data: payload}
	}
	if e.ID == "" || e.Source == "" {
		return e, errors.New("not a CloudEvent: it has no id or no source")
	}
	return e, nil
}

func TestCloudEventsInBothModes(t *testing.T) {
	s := onRabbitMQ(t)
	r, topic := s.Router(), s.Topic.Name()
	apply := func(ctx context.Context, tx *sql.Tx, e cloudEvent) error {
		var data event
		if err := json.Unmarshal(e.Data, &data); err != nil {
			return err
		}
		return record(ctx, tx, e.Type, data.N)
	}
	router.NewTopic[[]byte](topic).Handle(r, "ledger", func(ctx context.Context, tx *sql.Tx, payload []byte) error {
		e, err := readCloudEvent(router.Message(ctx).Metadata, payload)
		if err != nil {
			return middleware.Permanent(err)
		}
		return apply(ctx, tx, e)
	})
	s.Start(r)

	structured := func(rest string) amqp091.Publishing {
		return amqp091.Publishing{ContentType: "application/cloudevents+json; charset=utf-8", Body: []byte(`{"specversion":"1.0","type":"paid",` + rest + `}`)}
	}
	binary := func(prefix, source, id, data string) amqp091.Publishing {
		return amqp091.Publishing{ContentType: "application/json", Body: []byte(data), Headers: amqp091.Table{
			prefix + "specversion": "1.0", prefix + "type": "paid", prefix + "source": source, prefix + "id": id,
		}}
	}
	ch := plainChannel(s)
	for i, p := range []amqp091.Publishing{
		structured(`"source":"/till","id":"1","data":{"n":1}`),
		binary("cloudEvents:", "/till", "1", `{"n":1}`), // the same event in the other mode
		binary("cloudEvents_", "/web", "1", `{"n":2}`),  // the same id from another source
		structured(`"source":"/till","id":"2","data_base64":"eyJuIjozfQ=="`),
		{Body: []byte(`{"n":4}`)},
	} {
		p.MessageId = fmt.Sprint("delivery ", i)
		require.NoError(t, ch.Publish(topic, "", false, false, p))
	}
	dead := s.AwaitPoison(r, poison.Open, 2)
	assert.Contains(t, dead[0].Error+dead[1].Error, "not a CloudEvent")
	assert.Contains(t, dead[0].Error+dead[1].Error, "a different payload", "the other mode has the same id")
	s.Stored().Queued().Await(0)
	s.Expect("paid", 1, 2, 3)
}
