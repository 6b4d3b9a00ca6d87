package redis

import (
	"context"
	_ "embed"

	goredis "github.com/redis/go-redis/v9"
)

//go:embed streams.lua
var streams string

// script returns one function of streams.lua.
func script(function, flags string) *goredis.Script {
	return goredis.NewScript("#!lua" + flags + "\n" + streams + "\nreturn " + function + "()")
}

// All but a send must work on a full server, because they are how it gets room again.
const whenFull = " flags=allow-oom"

var (
	sendScript    = script("send", "")
	declareScript = script("declare", whenFull)
	stepScript    = script("step", whenFull)
	backlogScript = script("backlog", " flags=no-writes")
	closeScript   = script("close", whenFull)
	destroyScript = script("destroy", whenFull)
)

// run runs a script on the node that has the target's stream.
func (b *backend) run(ctx context.Context, s *goredis.Script, t target, args ...any) *goredis.Cmd {
	args = append([]any{t.group.Name, t.stream.Existing}, args...)
	return call(ctx, func() *goredis.Cmd { return s.Run(ctx, b.client, []string{t.stream.Name}, args...) })
}
