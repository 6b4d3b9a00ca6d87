package queue

import (
	"context"
	"time"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/fault"
	"github.com/millrace-go/millrace/internal/tables"
)

const (
	// maxOutagePause lets work resume well within 20 seconds of the end of an outage.
	maxOutagePause = 10 * time.Second
	// From this wait on, a pause is at least a second and doubles, however short the caller wants it.
	slowFromWait = 6
)

// WaitOut puts the message off because of an outage, at no cost in attempts. The pause is the one that
// cause asks for, or else usual, within the bounds above and the message's deadline.
func (d *Delivery) WaitOut(ctx context.Context, cause error, usual time.Duration) error {
	p := d.wait(cause, usual)
	p.After = envelope.PauseWithin(d.Message.Metadata, d.consumer.db.Time, p.After)
	return d.Postpone(ctx, p)
}

// WaitForSink puts off a message that has no attempt left, because its poison sink does not take it.
func (d *Delivery) WaitForSink(ctx context.Context, cause error, attempts string) error {
	p := d.wait(cause, time.Second)
	p.Attempts = attempts
	return d.Postpone(ctx, p)
}

func (d *Delivery) wait(cause error, usual time.Duration) tables.Postponement {
	cause = d.consumer.db.Redact.Error(cause)
	w := tables.Wait{Number: d.LastWait.Number + 1, At: d.consumer.db.Time(), Error: tables.ErrorText(cause.Error())}
	reason := fault.ReasonOf(cause)
	pause, asked := fault.PauseOf(cause)
	if !asked {
		if pause = usual; w.Number >= slowFromWait {
			pause = max(pause, time.Second<<min(w.Number-slowFromWait, 10))
		}
		if pause = min(pause, maxOutagePause); reason == fault.Locked {
			pause = min(pause, d.consumer.cfg.Lease/2) // the server frees the lock soon
		}
	}
	return tables.Postponement{After: pause, Reason: string(reason), Wait: w}
}
