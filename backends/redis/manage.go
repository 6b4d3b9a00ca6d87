package redis

import (
	"context"
	"crypto/rand"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"
	goredis "github.com/redis/go-redis/v9"

	"github.com/millrace-go/millrace/backends"
)

var (
	_ backends.Manager   = (*backend)(nil)
	_ backends.Inspector = (*backend)(nil)
)

func (b *backend) manage(ctx context.Context, sub backends.Subscription, do func(context.Context, target) error) error {
	ctx, done, err := b.Begin(ctx)
	if err != nil {
		return err
	}
	defer done()
	t, err := b.target(sub)
	if err != nil {
		return err
	}
	return do(ctx, t)
}

// Backlog counts the entries that the group has not acked, including those that its consumers hold.
func (b *backend) Backlog(ctx context.Context, sub backends.Subscription) (backlog int64, err error) {
	err = b.manage(ctx, sub, func(ctx context.Context, t target) (err error) {
		backlog, err = b.run(ctx, backlogScript, t).Int64()
		return err
	})
	return backlog, err
}

// Remove passes the group's unacked entries to keep, and deletes the group. It deletes the stream with its last group, and leaves what is existing.
func (b *backend) Remove(ctx context.Context, sub backends.Subscription, keep func([]*message.Message) error) error {
	return b.manage(ctx, sub, func(ctx context.Context, t target) error {
		forget := func() {
			b.mu.Lock()
			defer b.mu.Unlock()
			delete(b.declared, t)
		}
		forget()
		err := b.Forget(ctx, sub)
		if forget(); err != nil || t.group.Existing { // again, after a declaration that was under way
			return err
		}
		c := &consumer{backend: b, target: t, name: "millrace-" + rand.Text()} // with no lease, it takes what others hold
		left, err := b.run(ctx, closeScript, t).Int()
		for err == nil && left > 0 {
			var entries []entry
			if entries, _, err = c.step(ctx, read, left, callBytes); len(entries) == 0 {
				break
			}
			messages := make([]*message.Message, len(entries))
			for i, e := range entries {
				messages[i] = e.msg
				c.settle(e, true) // only the next step tells Redis
			}
			err, left = keep(messages), left-len(entries)
		}
		if err != nil {
			return err
		}
		return b.run(ctx, destroyScript, t).Err()
	})
}

const evicts = "its maxmemory-policy can delete a whole stream: set maxmemory-policy noeviction, or use another server"

// Inspect asks the node that has the subscription's stream.
func (b *backend) Inspect(ctx context.Context, sub backends.Subscription) (storage backends.Storage, err error) {
	err = b.manage(ctx, sub, func(ctx context.Context, t target) error {
		settings, err := call(ctx, func() *goredis.Cmd { return goredis.NewCmdResult(b.settings(ctx, t)) }).Text()
		if err != nil {
			return err
		}
		has := func(line string) bool { return strings.Contains(settings, "\n"+line) }
		risk := func(present bool, text string) {
			if present {
				storage.Risks = append(storage.Risks, text)
			}
		}
		risk(has("maxmemory_policy:allkeys") && !has("maxmemory:0\r"), "Redis takes no messages, because "+evicts+".")
		risk(has("aof_enabled:0"), "Redis has no append-only file, so a restart loses all since its last snapshot: set appendonly yes and appendfsync always.")
		risk(has("aof_enabled:1") && !has("appendfsync:always"), "Redis may confirm a message before it is on disk, so a power cut can lose it: set appendfsync always.")
		risk(!has("connected_slaves:0"), "Redis confirms a message before a replica has it, so a failover can lose the last ones: leave healing on, which sends them again.")
		return nil
	})
	return storage, err
}

// settings returns the text of INFO, with one more line for appendfsync.
func (b *backend) settings(ctx context.Context, t target) (info string, err error) {
	node := b.client
	if cluster, ok := node.(*goredis.ClusterClient); ok {
		if node, err = cluster.MasterForKey(ctx, t.stream.Name); err != nil {
			return "", err
		}
	}
	info, err = node.Info(ctx, "memory", "persistence", "replication").Result()
	// Many hosted servers refuse CONFIG. The setting then counts as unsafe.
	return info + "\nappendfsync:" + node.ConfigGet(ctx, "appendfsync").Val()["appendfsync"], err
}
