package kafka

import (
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-go/millrace/backends"
)

var errClosed = errors.New("kafka: the backend is closed")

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

func refusal(cause error) error {
	if cause == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", backends.ErrRefused, cause)
}

// explain says what failed, and marks a missing permission.
func explain(action string, err error) error {
	switch {
	case err == nil:
		return nil
	case isDenied(err) && !errors.Is(err, backends.ErrDenied):
		err = fmt.Errorf("%w: %w", backends.ErrDenied, err)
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
