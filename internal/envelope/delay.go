package envelope

import (
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill/components/delay"
	"github.com/ThreeDotsLabs/watermill/message"
)

// TakeDelay returns the delay that a message asks for, as a duration or as a time. It removes Millrace's keys
// for that, so that a handler which passes the metadata on does not delay its own message.
func TakeDelay(metadata message.Metadata) (after time.Duration, at time.Time, err error) {
	switch {
	case metadata[At] != "":
		at, err = time.Parse(time.RFC3339Nano, metadata[At])
	case metadata[After] != "":
		after, err = time.ParseDuration(metadata[After])
	case metadata[delay.DelayedUntilKey] != "" || metadata[delay.DelayedForKey] != "":
		after, at, err = watermillDelay(metadata)
	}
	if err != nil {
		return 0, time.Time{}, fmt.Errorf("%w: bad delay: %w", ErrInvalid, err)
	}
	delete(metadata, At)
	delete(metadata, After)
	return after, at, nil
}

// watermillDelay reads Watermill's two keys. Its time is rounded down to whole seconds, and its duration may have been
// set a while ago. Each gives a latest possible due time, and the earlier of the two is the best that is never too early.
func watermillDelay(metadata message.Metadata) (after time.Duration, at time.Time, err error) {
	if text := metadata[delay.DelayedForKey]; text != "" {
		if after, err = time.ParseDuration(text); err != nil {
			return 0, at, err
		}
	}
	text := metadata[delay.DelayedUntilKey]
	if text == "" {
		return after, at, nil
	}
	if at, err = time.Parse(time.RFC3339, text); err != nil {
		return 0, at, err
	}
	switch left := time.Until(at.Add(time.Second)); {
	case left <= 0:
		return 0, time.Time{}, nil
	case after > 0 && after < left && after >= time.Until(at):
		return after, time.Time{}, nil
	default:
		return 0, at.Add(time.Second), nil
	}
}
