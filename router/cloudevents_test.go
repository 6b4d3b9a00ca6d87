package router_test

import (
	"context"
	"database/sql"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/testkeys"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/routertest"
)

func TestCloudEventsTakeEffectOnceForEachSourceAndID(t *testing.T) {
	everywhere(t, func(s *shop) {
		sealed := router.NewTopic[event](testenv.Name(s, "secret")).Sealed()
		r, seen := s.Router(router.WithKeys(testkeys.New("k1")), router.WithSealed(sealed)), make(chan map[string]string, 10)
		topics := map[string]router.Topic[event]{"clear": s.Topic, "sealed": sealed}
		for name, topic := range topics {
			topic.WithCloudEvents(router.CloudEvents{Type: "com.shop.paid"}).Handle(r, name, func(ctx context.Context, tx *sql.Tx, e event) error {
				seen <- router.Message(ctx).CloudEvent
				return record(ctx, tx, name, e.N)
			}, router.Ordered(), router.Tags("com.shop.paid"))
		}
		s.Start(r)
		for name, topic := range topics {
			for _, sent := range []struct {
				source     string
				structured bool
				n          int
			}{{"/till", false, 1}, {"/till", true, 1}, {"/web", true, 2}, {"/web", false, 2}, {"/app", false, 3}} {
				events := topic.WithCloudEvents(router.CloudEvents{Source: sent.source, Type: "com.shop.paid", Structured: sent.structured})
				_, err := events.Send(s.Context(), r, event{N: sent.n}, outbox.ID("7"), outbox.Key("k"), outbox.Metadata("ce_subject", "order"))
				require.NoError(s, err)
			}
			s.Expect(name, 1, 2, 3)
		}
		s.AwaitPoison(r, poison.Open, 0)
		attributes := testenv.Receive(s, seen)
		assert.NotEmpty(s, attributes["time"])
		delete(attributes, "time")
		assert.Equal(s, map[string]string{
			"specversion": "1.0", "id": "7", "source": "/till", "type": "com.shop.paid", "subject": "order", "partitionkey": "k", "datacontenttype": "application/json",
		}, attributes)
		for range 5 {
			assert.Equal(s, "order", testenv.Receive(s, seen)["subject"], "also within a sealed payload")
		}
	})
}

func TestReadingCloudEvents(t *testing.T) {
	t.Parallel()
	const head = `{"specversion":"1.0","id":"1","source":"/till","type":"paid",`
	topic := router.NewTopic[event]("paid").WithCloudEvents(router.CloudEvents{})
	structured := message.Metadata{"content-type": "Application/CloudEvents+JSON; charset=utf-8"}
	for _, c := range []struct {
		metadata         message.Metadata
		payload, refusal string
	}{
		{structured, head + `"data":{"n":7}}`, ""},
		{structured, "\uFEFF" + head + `"subject":null,"data":null,"data_base64":"eyJuIjo3fQ=="}`, ""},
		{structured, head + `"datacontenttype":"text/plain","data":"{\"n\":7}"}`, ""},
		{nil, head + `"data":{"n":7}}`, ""},
		{nil, `{"n":7}`, ""}, // it was stored before the topic had CloudEvents
		{nil, `{"n":7,"specversion":"1.0"}`, ""},
		{message.Metadata{"cloudEvents:specversion": "1.0", "cloudEvents:id": "1", "cloudEvents:source": "/till", "cloudEvents:type": "paid"}, `{"n":7}`, ""},
		{message.Metadata{"ce_specversion": "1.0", "ce_id": "1", "ce_type": "paid"}, `{"n":7}`, "has no source"},
		{structured, strings.Replace(head, "paid", "refunded", 1) + `"data":{"n":7}}`, "type is not paid"},
		{structured, head + `"datacontenttype":"application/xml","data":"<n/>"}`, `the payload is "application/xml"`},
		{structured, head + `"millraceversion":2,"data":{"n":7}}`, "is version 2"},
		{structured, head + `"data":{"n":7},"data_base64":"eyJuIjo4fQ=="}`, "both data and data_base64"},
		{structured, head + `"data_base64":"?"}`, "not base64"},
		{structured, head + `"subject":"a"}`, "not valid JSON"},
		{structured, `null`, "has no specversion"},
		{structured, `[]`, "read a structured CloudEvent"},
		{structured, head + `"data":{"n":7},}`, "not valid JSON at byte"},
		{structured, head + `"data":{"n":7},"data":{"n":8}}`, "read a structured CloudEvent"},
		{message.Metadata{"content_type": "application/cloudevents-batch+json"}, `[]`, "a batch"},
	} {
		value, err := topic.Decode(&message.Message{Metadata: c.metadata, Payload: []byte(c.payload)})
		if c.refusal != "" {
			assert.ErrorContains(t, err, c.refusal, c.payload)
		} else if assert.NoError(t, err, c.payload) {
			assert.Equal(t, 7, value.N)
		}
	}

	whole := &message.Message{Metadata: structured, Payload: []byte(head + `"data":{"id":"order-7"}}`)}
	_, err := router.NewTopic[struct{ ID string }]("paid").Decode(whole)
	assert.ErrorContains(t, err, "call WithCloudEvents", "the event's id is not the order's")
	_, err = router.NewTopic[struct{ Data struct{ ID string } }]("paid").Decode(whole)
	assert.NoError(t, err, "a type may be the event itself")
}

func TestCloudEventsThatCannotBePublished(t *testing.T) {
	t.Parallel()
	from := func(source string) router.Topic[event] {
		return router.NewTopic[event]("paid").WithCloudEvents(router.CloudEvents{Source: source})
	}
	for refusal, option := range map[string]outbox.Option{
		"remove outbox.Tag":         outbox.Tag("other"),
		"remove the metadata ce_id": outbox.Metadata("ce_id", "1"),
		"use a name of a-z":         outbox.Metadata("ce_Tenant_ID", "1"),
		"RFC 3339":                  outbox.Metadata("ce_time", "today"),
		"must be UTF-8":             outbox.ID("\xff"),
		"may have 190 bytes":        outbox.ID(strings.Repeat("s", 191)),
	} {
		_, err := from("/shop").Message(event{}, option)
		assert.ErrorIs(t, err, outbox.ErrInvalid)
		assert.ErrorContains(t, err, refusal)
	}
	for _, source := range []string{"", "my shop"} {
		assert.ErrorContains(t, from(source).Validate(), "set Source to a URI reference")
	}
}

func TestACloudEventIsCancelledAndSettledByItsOwnID(t *testing.T) {
	t.Parallel()
	h, topic := routertest.New(t, router.Config{}), router.NewTopic[event]("paid").Optional().WithCloudEvents(router.CloudEvents{Source: "/shop"})
	_, err := topic.Send(t.Context(), h.Router, event{N: 1}, outbox.ID("late"), outbox.After(time.Minute))
	require.NoError(t, err)
	tx, err := h.DB.Begin()
	require.NoError(t, err)
	_, err = topic.Cancel(t.Context(), h.Router, tx, "late")
	require.NoError(t, err)
	require.NoError(t, tx.Commit())

	_, err = topic.Prepare(t.Context(), h.Router, event{N: 2}, outbox.ID("a"))
	require.NoError(t, err)
	require.NoError(t, topic.Settle(t.Context(), h.Router, "a", outbox.Commit))
	p, err := topic.Prepare(t.Context(), h.Router, event{N: 3})
	require.NoError(t, err)
	require.NoError(t, topic.Settle(t.Context(), h.Router, p.ID, outbox.Commit))
	h.Advance(time.Hour)
	routertest.RequirePublished(h, topic, event{N: 2}, event{N: 3})
}

func TestARequestMayBeACloudEvent(t *testing.T) {
	s := onSQLite(t)
	binary := router.NewRequest[string](s.Topic.WithCloudEvents(router.CloudEvents{Source: "/api"}))
	whole := s.Topic.WithCloudEvents(router.CloudEvents{Source: "/api", Structured: true})
	r := bankAndAsker(s, binary)
	for _, q := range []request{binary, router.NewRequest[string](whole)} {
		requireAnswer(s, r, q, "good", 1)
		requireAnswer(s, r, q, "bad", -2)
		requireAnswer(s, r, q, whole.MessageID("passed on"), 3)
	}
	s.Expect("bank", 1, 3)
}

func TestAConsumerIsTestedWithoutASource(t *testing.T) {
	t.Parallel()
	h, topic := routertest.New(t, router.Config{}), router.NewTopic[event]("paid").WithCloudEvents(router.CloudEvents{Type: "com.shop.paid"})
	var attributes map[string]string
	topic.HandleExternal(h.Router, "ledger", func(ctx context.Context, _ event) error {
		attributes = router.Message(ctx).CloudEvent
		return nil
	})
	routertest.Deliver(h, topic, event{N: 1})
	assert.Equal(t, "com.shop.paid", attributes["type"])
}
