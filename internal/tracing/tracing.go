// Package tracing makes the OpenTelemetry spans of a message.
package tracing

import (
	"cmp"
	"context"
	"errors"
	"reflect"

	"github.com/ThreeDotsLabs/watermill/message"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.44.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/fault"
	"github.com/millrace-go/millrace/internal/mask"
	"github.com/millrace-go/millrace/internal/metrics"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
)

// placeholder is the global provider until the program sets one. Its spans go nowhere but still
// allocate, and OpenTelemetry offers no way to ask for it.
var placeholder = func() trace.TracerProvider {
	if p := otel.GetTracerProvider(); reflect.TypeOf(p).String() == "*global.tracerProvider" {
		return p
	}
	return nil
}()

// Tracer makes a message's spans. All are children of the context stored with the message, so
// its trace goes on after any wait and in any process.
type Tracer struct {
	provider trace.TracerProvider
	tracer   trace.Tracer
	system   attribute.KeyValue
	redact   mask.Hook
}

// New returns a tracer for a messaging system, by default "millrace". A nil provider means the global one, even if that is set later.
func New(provider trace.TracerProvider, system string, redact mask.Hook) *Tracer {
	t := &Tracer{provider: provider, redact: redact, system: semconv.MessagingSystemKey.String(cmp.Or(system, "millrace"))}
	if provider == nil {
		provider = otel.GetTracerProvider()
	}
	t.tracer = provider.Tracer("github.com/millrace-go/millrace/router", trace.WithSchemaURL(semconv.SchemaURL))
	return t
}

func (t *Tracer) on() bool { return t.provider != nil || otel.GetTracerProvider() != placeholder }

func (t *Tracer) start(ctx context.Context, operation attribute.KeyValue, kind trace.SpanKind, topic string, msg *message.Message, opts ...trace.SpanStartOption) (context.Context, trace.Span) {
	name := operation.Value.AsString()
	attributes := []attribute.KeyValue{
		t.system, operation, semconv.MessagingOperationName(name), semconv.MessagingDestinationName(topic),
		semconv.MessagingMessageID(envelope.Text(msg.UUID, envelope.MaxID)), semconv.MessagingMessageBodySize(len(msg.Payload)),
	}
	if chain := msg.Metadata[envelope.Correlation]; chain != "" {
		attributes = append(attributes, semconv.MessagingMessageConversationID(envelope.Text(chain, envelope.MaxID)))
	}
	return t.tracer.Start(ctx, name+" "+topic, append(opts, trace.WithSpanKind(kind), trace.WithAttributes(attributes...))...)
}

// Create runs write, which stores the context that it is given with the message.
func (t *Tracer) Create(ctx context.Context, topic string, msg *message.Message, write func(context.Context) error) (err error) {
	if !t.on() {
		return write(ctx)
	}
	ctx, span := t.start(ctx, semconv.MessagingOperationTypeCreate, trace.SpanKindProducer, topic, msg)
	defer func() {
		kind := "failed"
		if errors.Is(err, outbox.ErrInvalid) {
			kind = "invalid"
		}
		t.end(span, kind, err)
	}()
	return write(ctx)
}

// origin returns ctx in the trace that the message was created in, and a link to that creation.
func origin(ctx context.Context, msg *message.Message) (context.Context, trace.Link) {
	created := trace.LinkFromContext(propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier(msg.Metadata)))
	return trace.ContextWithSpanContext(ctx, created.SpanContext), created
}

// StartSend starts a span for each message that is in a trace. One that is not would get a trace that leads nowhere.
func (t *Tracer) StartSend(ctx context.Context, batch []backends.Outgoing) []trace.Span {
	if !t.on() {
		return nil
	}
	spans := make([]trace.Span, len(batch))
	for i, out := range batch {
		if ctx, created := origin(ctx, out.Message); created.SpanContext.IsValid() {
			_, spans[i] = t.start(ctx, semconv.MessagingOperationTypeSend, trace.SpanKindClient, out.Topic, out.Message, trace.WithLinks(created))
		}
	}
	return spans
}

// EndSend ends the spans from [Tracer.StartSend].
func (t *Tracer) EndSend(spans []trace.Span, batch []backends.Outgoing, answers []error) {
	for i, span := range spans {
		switch {
		case span == nil:
		case envelope.CountsAsSent(batch[i].Message, answers[i]):
			span.End()
		default:
			t.end(span, metrics.SendFailure(answers[i]), answers[i])
		}
	}
}

// StartAttempt starts the span of one attempt, or returns nil.
func (t *Tracer) StartAttempt(ctx context.Context, handler, topic string, msg *message.Message) (context.Context, trace.Span) {
	if !t.on() {
		return ctx, nil
	}
	ctx, created := origin(ctx, msg)
	return t.start(ctx, semconv.MessagingOperationTypeProcess, trace.SpanKindConsumer, topic, msg, trace.WithLinks(created),
		trace.WithAttributes(semconv.MessagingConsumerGroupName(handler), attribute.Int("millrace.attempt", middleware.Attempt(ctx))))
}

// EndAttempt ends the span from [Tracer.StartAttempt].
func (t *Tracer) EndAttempt(span trace.Span, duplicate bool, err error) {
	if span == nil {
		return
	}
	if duplicate {
		span.SetAttributes(attribute.Bool("millrace.duplicate", true))
	}
	kind := map[fault.Kind]string{fault.Own: "failed", fault.Permanent: "permanent", fault.Outage: "outage", fault.Blip: "outage"}[fault.Of(err)]
	if fault.Stack(err) != "" {
		kind = "panic"
	}
	t.end(span, kind, err)
}

// end gives kind as the type of err, if there is one.
func (t *Tracer) end(span trace.Span, kind string, err error) {
	if err != nil {
		span.SetAttributes(semconv.ErrorTypeKey.String(kind))
		span.SetStatus(codes.Error, envelope.Text(t.redact.Text(err.Error()), 500))
	}
	span.End()
}
