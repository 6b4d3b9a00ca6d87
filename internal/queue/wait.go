package queue

import (
	"context"
	"encoding/json"
	"time"

	"github.com/millrace-go/millrace/internal/attempt"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/fault"
)

const (
	// maxOutagePause lets work resume well within 20 seconds of the end of an outage.
	maxOutagePause = 10 * time.Second
	// From this wait on, a pause is at least a second and doubles, however short the caller wants it.
	slowFromWait = 6
)

// A Wait says why a row was last put off without using an attempt. Its JSON is a stored format.
type Wait struct {
	// Number counts such waits in a row, from 1.
	Number int       `json:"number"`
	At     time.Time `json:"at"`
	Error  string    `json:"error"`
}

// DecodeWait returns the zero Wait for none, and for a damaged one.
func DecodeWait(stored []byte) (w Wait) {
	if len(stored) == 0 || json.Unmarshal(stored, &w) != nil {
		return Wait{}
	}
	return w
}

// WaitOut puts the message off because of an outage, at no cost in attempts. The pause is the one that
// cause asks for, or else usual, within the bounds above.
func (d *Delivery) WaitOut(ctx context.Context, cause error, usual time.Duration) error {
	return d.Postpone(ctx, d.wait(cause, usual))
}

// WaitForSink puts off a message that has no attempt left, because its poison sink does not take it.
func (d *Delivery) WaitForSink(ctx context.Context, cause error, attempts string) error {
	p := d.wait(cause, time.Second)
	p.Attempts = attempts
	return d.Postpone(ctx, p)
}

func (d *Delivery) wait(cause error, usual time.Duration) Postponement {
	w := Wait{Number: d.LastWait.Number + 1, At: time.Now().UTC(), Error: envelope.Text(cause.Error(), attempt.MaxError)}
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
	encoded, _ := json.Marshal(w) // a string, a number and a time
	return Postponement{After: pause, Reason: string(reason), Wait: string(encoded)}
}
