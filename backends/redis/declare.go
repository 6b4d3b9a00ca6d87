package redis

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/timing"
)

const tendEvery = 3 * time.Second

// A target is a subscription in Redis's terms.
type target struct{ stream, group backends.Resource }

func (b *backend) target(sub backends.Subscription) (t target, err error) {
	t.stream, t.group, err = b.names.Of(sub)
	return t, err
}

func (b *backend) declare(ctx context.Context, sub backends.Subscription) error {
	t, err := b.target(sub)
	if err != nil {
		return err
	}
	b.mu.Lock()
	_, before := b.declared[t]
	b.mu.Unlock()
	// A group that Redis has lost also gets what was sent without it. But someone else's stream may have years of that.
	fromOldest := before && !sub.Transient && !t.stream.Existing
	missing, err := b.run(ctx, declareScript, t, t.group.Existing, fromOldest).Text()
	switch {
	case errors.Is(err, errUnfit):
		return backends.Refusal(err)
	case err != nil:
		return err
	case missing != "":
		return backends.Refusal(fmt.Errorf("redis: group %q of stream %q: the %s is marked as existing, and does not exist: create it, or correct its name",
			t.group.Name, t.stream.Name, missing))
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.declared[t] = sub
	return nil
}

// lost says that a stream lacks a group. All that this backend has declared on it are then declared again before its next send.
func (b *backend) lost(stream backends.Resource) (ours bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for t, sub := range b.declared {
		if t.stream == stream {
			b.Defer(sub)
			ours = true
		}
	}
	return ours
}

// tend brings back lost groups, also those that nobody reads at the moment.
func (b *backend) tend(ctx context.Context) {
	timing.Every(ctx, tendEvery, func() {
		b.mu.Lock()
		declared := maps.Clone(b.declared)
		b.mu.Unlock()
		for t, sub := range declared {
			groups := goredis.NewXInfoGroupsCmd(ctx, t.stream.Name)
			err := call(ctx, func() *goredis.Cmd { return goredis.NewCmdResult(nil, b.client.Process(ctx, groups)) }).Err()
			if goredis.HasErrorPrefix(err, "no such key") || errors.Is(err, errUnfit) ||
				err == nil && !slices.ContainsFunc(groups.Val(), func(g goredis.XInfoGroup) bool { return g.Name == t.group.Name }) {
				b.lost(t.stream)
			}
			_ = b.CatchUp(ctx, sub) // the next round tries again
		}
	})
}
