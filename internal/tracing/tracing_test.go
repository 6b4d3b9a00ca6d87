package tracing

import (
	"context"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/millrace-go/millrace/backends"
)

func TestTracingAllocatesNothingWithoutAProvider(t *testing.T) {
	ctx, msg := t.Context(), message.NewMessage("1", nil)
	batch := []backends.Outgoing{{Topic: "paid", Message: msg}}
	allocations := func(tr *Tracer) float64 {
		return testing.AllocsPerRun(100, func() {
			_ = tr.Create(ctx, "paid", msg, func(context.Context) error { return nil })
			tr.StartSend(ctx, batch)
			tr.StartAttempt(ctx, "stock", "paid", msg)
		})
	}
	assert.Zero(t, allocations(New(nil, "rabbitmq", nil)))
	assert.Positive(t, allocations(New(sdktrace.NewTracerProvider(), "rabbitmq", nil)))
}
