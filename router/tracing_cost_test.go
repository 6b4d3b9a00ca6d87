package router

import (
	"context"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/millrace-go/millrace/backends"
)

func TestTracingAllocatesNothingWithoutAProvider(t *testing.T) {
	ctx, h, msg := t.Context(), &handler{name: "stock", topic: "paid"}, message.NewMessage("1", nil)
	batch := []backends.Outgoing{{Topic: h.topic, Message: msg}}
	allocations := func(tr tracing) float64 {
		tr.open(transportAMQP)
		return testing.AllocsPerRun(100, func() {
			_ = tr.create(ctx, h.topic, msg, func(context.Context) error { return nil })
			tr.send(ctx, batch)
			tr.process(ctx, h, msg)
		})
	}
	assert.Zero(t, allocations(tracing{}))
	assert.Positive(t, allocations(tracing{provider: sdktrace.NewTracerProvider()}))
}
