package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/timing"
)

var errClosed = errors.New("kafka: the backend is closed")

// await gives a call callTimeout. It returns when ctx ends, even if the call does not: a request can wait
// in the client behind another one that is still connecting. Closing the client ends such a call.
func await[T any](ctx context.Context, call func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return firstAnswer(ctx, 1, func() (T, error) { return call(ctx) })
}

// run is await for a call that has no result.
func run(ctx context.Context, call func(context.Context) error) error {
	_, err := await(ctx, func(ctx context.Context) (struct{}, error) { return struct{}{}, call(ctx) })
	return err
}

// askAny is for a question that any broker can answer. The client gives those to the brokers in turn,
// so asking again gets past one that is silent. The calls that lose run on, because cancelling them would drop their connections.
func askAny[T any](ctx context.Context, ask func(context.Context) (T, error)) (T, error) {
	return firstAnswer(ctx, 4, func() (T, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
		defer cancel()
		return ask(ctx)
	})
}

// firstAnswer starts further calls while there is no answer, after pauses that double.
func firstAnswer[T any](ctx context.Context, calls int, call func() (T, error)) (none T, _ error) {
	answers := make(chan func() (T, error), calls)
	for pause := 200 * time.Millisecond; ; pause *= 2 {
		go func() {
			value, err := call()
			answers <- func() (T, error) { return value, err }
		}()
		var again <-chan time.Time
		if calls--; calls > 0 {
			again = time.After(pause)
		}
		select {
		case answer := <-answers:
			return answer()
		case <-again:
		case <-ctx.Done():
			return none, ctx.Err()
		}
	}
}

// persist repeats a try while it fails with an error that passes, and returns its last error.
func persist(ctx context.Context, passes func(error) bool, try func() error) error {
	for pauses := timing.Backoff(); ; {
		if err := try(); !passes(err) || timing.Sleep(ctx, pauses.NextBackOff()) != nil {
			return err
		}
	}
}

func isAny(err error, kinds ...error) bool {
	return slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) })
}

func isDenied(err error) bool {
	return isAny(err, kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.ClusterAuthorizationFailed)
}

func isMissing(err error) bool { return isAny(err, kerr.UnknownTopicOrPartition, kerr.UnknownTopicID) }

// isRejected reports whether the broker will never take a batch as it is. Any of its records may be the cause.
func isRejected(err error) bool {
	return isAny(err, kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.InvalidRecord, kerr.InvalidTimestamp)
}

// lacks names the permission that a denial is about, unless err does so already.
func lacks(operation, kind, name string, err error) error {
	if !isDenied(err) || errors.Is(err, backends.ErrDenied) {
		return err
	}
	return fmt.Errorf("%w: grant it %s on the %s %q: %w", backends.ErrDenied, operation, kind, name, err)
}

// explain says what failed.
func explain(action string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("kafka: %s: %w", action, err)
}

// firstShardError lets errors.Is see the cause of a request that went to several brokers.
func firstShardError(err error) error {
	if shards, ok := errors.AsType[*kadm.ShardErrors](err); ok && len(shards.Errs) > 0 {
		return shards.Errs[0].Err
	}
	return err
}
