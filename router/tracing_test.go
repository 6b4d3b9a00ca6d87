package router_test

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
)

// traced is a shop whose routers report their spans to it.
type traced struct {
	*shop
	provider *sdktrace.TracerProvider
	spans    *tracetest.SpanRecorder
}

func newTraced(s *shop) traced {
	spans := tracetest.NewSpanRecorder()
	return traced{s, sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)), spans}
}

func (s traced) Router() *router.Router { return s.shop.Router(router.WithTracerProvider(s.provider)) }

func (s traced) inSpan(name string, fn func(context.Context)) {
	ctx, span := s.provider.Tracer("shop").Start(s.Context(), name)
	defer span.End()
	fn(ctx)
}

func attributes(span sdktrace.ReadOnlySpan) map[attribute.Key]string {
	all := map[attribute.Key]string{}
	for _, a := range span.Attributes() {
		all[a.Key] = a.Value.String()
	}
	return all
}

// describe gives a span as "process stock 2 failed", or as much of that as it has.
func describe(span sdktrace.ReadOnlySpan) string {
	a := attributes(span)
	operation, _, _ := strings.Cut(span.Name(), " ")
	return strings.Join(strings.Fields(fmt.Sprintln(operation, a["messaging.consumer.group.name"], a["millrace.attempt"], a["error.type"],
		strings.Replace(a["millrace.duplicate"], "true", "duplicate", 1))), " ")
}

// expectSpans waits for the spans, each given by the path from its root.
func (s traced) expectSpans(want ...string) []sdktrace.ReadOnlySpan {
	s.Helper()
	testenv.Eventually(s, fmt.Sprint(len(want), " spans"), func() bool { return len(s.spans.Ended()) >= len(want) })
	spans, got := s.spans.Ended(), []string{}
	for _, span := range spans {
		path := describe(span)
		for span.Parent().IsValid() {
			i := slices.IndexFunc(spans, func(p sdktrace.ReadOnlySpan) bool {
				return p.SpanContext().Equal(span.Parent().WithRemote(false))
			})
			require.GreaterOrEqual(s, i, 0, "%s has no parent", path)
			span = spans[i]
			path = describe(span) + " > " + path
		}
		got = append(got, path)
	}
	require.ElementsMatch(s, want, got)
	return spans
}

func TestOneTraceRunsFromTheCommitThroughRetriesAndReplay(t *testing.T) {
	everywhere(t, func(plain *shop) {
		s := newTraced(plain)
		s.Config.Retry.Attempts, s.Config.Retry.Later = 2, []time.Duration{time.Millisecond}
		publisher, r, shipped := s.Router(), s.Router(), router.NewTopic[event](testenv.Name(s, "shipped"))
		var fixed atomic.Bool
		s.Topic.Handle(r, "stock", func(ctx context.Context, tx *sql.Tx, e event) error {
			if !fixed.Load() {
				return errBug
			}
			return shipped.Publish(ctx, r, tx, e)
		})
		shipped.Handle(r, "sms", recorder("sms"), router.Ordered(), router.AllowKeyless())
		s.Start(r)

		s.inSpan("checkout", func(ctx context.Context) {
			s.InTx(func(tx *sql.Tx) error { return s.Topic.Publish(ctx, publisher, tx, event{N: 7}, outbox.ID("ORDER:7")) })
		})
		dead := s.AwaitPoison(r, poison.Open, 1)[0]
		fixed.Store(true)
		s.inSpan("operator", func(ctx context.Context) { require.NoError(s, publisher.Poison().Replay(ctx, dead.ID)) })

		const created, replayed = "checkout > create", "checkout > create > process stock 1"
		spans := s.expectSpans("operator", "checkout", created, created+" > send",
			created+" > process stock 1 failed", created+" > process stock 2 failed", created+" > process stock 3 failed",
			replayed, replayed+" > create", replayed+" > create > send", replayed+" > create > process sms 1")

		failed := spans[slices.IndexFunc(spans, func(span sdktrace.ReadOnlySpan) bool { return describe(span) == "process stock 3 failed" })]
		assert.Equal(s, "process "+s.Topic.Name(), failed.Name())
		assert.Equal(s, trace.SpanKindConsumer, failed.SpanKind())
		assert.Equal(s, sdktrace.Status{Code: codes.Error, Description: errBug.Error()}, failed.Status())
		require.Len(s, failed.Links(), 1)
		assert.Equal(s, failed.Parent(), failed.Links()[0].SpanContext)
		assert.Subset(s, attributes(failed), map[attribute.Key]string{
			"messaging.system":         map[string]string{"sql": "millrace", "amqp": "rabbitmq", "kafka": "kafka", "rocketmq": "rocketmq", "nats": "nats", "redis": "redis"}[s.Config.Transport.Kind],
			"messaging.operation.type": "process", "messaging.destination.name": s.Topic.Name(),
			"messaging.message.id": "ORDER:7", "messaging.message.body.size": "7",
		})
	})
}

func TestEveryWayOfPublishingStaysInTheTrace(t *testing.T) {
	everywhere(t, func(plain *shop) {
		s := newTraced(plain)
		r := s.Router()
		s.Topic.Handle(r, "stock", recorder("stock"))
		s.Start(r)
		var want []string
		for name, publish := range map[string]func(context.Context) error{
			"direct": func(ctx context.Context) error { _, err := s.Topic.Send(ctx, r, event{}); return err },
			"delayed": func(ctx context.Context) error {
				_, err := s.Topic.Send(ctx, r, event{}, outbox.After(time.Millisecond))
				return err
			},
			"prepared": func(ctx context.Context) error {
				return s.Topic.PrepareAndRun(ctx, r, event{}, func(context.Context, outbox.Prepared) (outbox.Decision, error) { return outbox.Commit, nil })
			},
		} {
			s.inSpan(name, func(ctx context.Context) { require.NoError(s, publish(ctx)) })
			want = append(want, name, name+" > create", name+" > create > send", name+" > create > process stock 1")
		}
		s.inSpan("raw", func(ctx context.Context) {
			require.NoError(s, r.Outbox().Publish(s.Topic.Name(), message.NewMessageWithContext(ctx, "raw", []byte(`{"n":0}`))))
		})
		s.expectSpans(append(want, "raw", "raw > send", "raw > process stock 1")...)
	})
}

func TestSpansSayHowEachAttemptEnded(t *testing.T) {
	s := newTraced(onSQLite(t))
	s.Config.Retry.Attempts = 1
	r := s.Router()
	s.Topic.Handle(r, "stock", func(_ context.Context, _ *sql.Tx, e event) error {
		if e.N == 1 {
			panic(errBug)
		}
		return nil
	})
	s.Start(r)
	foreign := func(id, payload string) {
		msg := message.NewMessage(id, []byte(payload))
		msg.Metadata["traceparent"] = "not a trace"
		require.NoError(t, r.Outbox().Publish(s.Topic.Name(), msg))
	}
	foreign("twice", `{"n":0}`)
	awaitHandled(s.shop, 1)
	foreign("twice", `{"n":0}`)
	foreign("panics", `{"n":1}`)
	foreign("garbled", "{")
	_, err := s.Topic.Send(t.Context(), r, event{}, outbox.ID(strings.Repeat("x", 256)))
	require.ErrorIs(t, err, outbox.ErrInvalid)
	s.expectSpans("create invalid", "process stock 1", "process stock 1 duplicate", "process stock 1 panic", "process stock 1 permanent")
}

func TestWithoutAProviderAMessageCarriesNoTrace(t *testing.T) {
	everywhere(t, func(s *shop) {
		r, handled := s.Router(), make(chan *message.Message, 1)
		r.HandleRaw("stock", s.Topic.Name(), func(msg *message.Message) ([]*message.Message, error) {
			assert.Equal(s, trace.SpanFromContext(context.Background()), trace.SpanFromContext(msg.Context()))
			handled <- msg.Copy()
			return nil, nil
		})
		s.Start(r)
		s.Publish(r, 0)
		assert.NotContains(s, testenv.Receive(s, handled).Metadata, "traceparent")
	})
}
