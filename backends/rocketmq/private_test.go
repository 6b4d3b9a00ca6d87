//go:build brokers && unix

package rocketmq

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/rocketmq/internal/remoting"
	"github.com/millrace-go/millrace/internal/servers"
	"github.com/millrace-go/millrace/internal/testenv"
)

// This broker wants a password, creates no group by itself, never writes its offsets, and soon deletes its messages.
const strictBroker = `
authenticationEnabled=true
authenticationProvider=org.apache.rocketmq.auth.authentication.provider.DefaultAuthenticationProvider
authenticationMetadataProvider=org.apache.rocketmq.auth.authentication.provider.LocalAuthenticationMetadataProvider
initAuthenticationUser={"username":"millrace","password":"right-secret"}
authorizationEnabled=true
authorizationProvider=org.apache.rocketmq.auth.authorization.provider.DefaultAuthorizationProvider
authorizationMetadataProvider=org.apache.rocketmq.auth.authorization.provider.LocalAuthorizationMetadataProvider
autoCreateSubscriptionGroup=false
flushConsumerOffsetInterval=3600000
maxMessageSize=131072
mappedFileSizeCommitLog=524288
fileReservedTime=0
deleteWhen=00;01;02;03;04;05;06;07;08;09;10;11;12;13;14;15;16;17;18;19;20;21;22;23
cleanResourceInterval=500
`

// The subtests share one server, because it is slow to start.
func TestOnAPrivateBroker(t *testing.T) {
	t.Parallel()
	server, err := servers.StartRocketMQ(t.Context(), servers.RocketMQOptions{Properties: strictBroker})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, server.Stop()) })
	url := "rocketmq://millrace:right-secret@" + server.Addr() + "/DefaultCluster"
	configure := func(f *fixture, setting string) { f.configure(server.Brokers[0].Addr(), setting) }

	t.Run("WrongSecretIsDenied", func(t *testing.T) {
		f := fixtureAt(t, url)
		f.declare()
		f.settings.URLs = []string{strings.Replace(url, "right", "wrong", 1)}
		b := f.open()
		for _, err := range []error{f.answers(b, sized("m", 1))[0], b.Ping(f.ctx), b.Declare(f.ctx, f.sub)} {
			require.ErrorIs(t, err, backends.ErrDenied)
			assert.NotContains(t, err.Error(), "-secret")
		}
		f.consume(b)
		f.awaitLog("consuming is interrupted")
		assert.NotContains(t, f.logged(), "-secret")
	})

	t.Run("MissingGroups", func(t *testing.T) {
		f := fixtureAt(t, url)
		f.settings.Groups = map[string]backends.Resource{f.sub.Handler: {Existing: true}}
		assert.ErrorIs(t, f.open().Declare(f.ctx, f.sub), backends.ErrRefused)
		assert.NoError(t, f.backend.Remove(f.ctx, f.sub, nil))
	})

	t.Run("ASmallLimitRefusesOnlyTheLargeMessage", func(t *testing.T) {
		f := fixtureAt(t, url)
		f.declare()
		answers := f.answers(f.backend, sized("a", 50_000), sized("large", 140_000), sized("b", 50_000))
		assert.NoError(t, errors.Join(answers[0], answers[2]))
		assert.ErrorIs(t, answers[1], backends.ErrRefused)
	})

	t.Run("AFlushTimeoutIsNoConfirm", func(t *testing.T) {
		f := fixtureAt(t, url)
		f.declare()
		configure(f, "syncFlushTimeout=0")
		defer configure(f, "syncFlushTimeout=5000")
		var answer error
		testenv.Eventually(t, "a timeout", func() bool {
			answer = f.answers(f.backend, sized("m", 1))[0]
			return answer != nil
		})
		assert.ErrorContains(t, answer, "FLUSH_DISK_TIMEOUT")
		assert.NotErrorIs(t, answer, backends.ErrRefused)
	})

	t.Run("AMissingPermissionIsNamed", func(t *testing.T) {
		f := fixtureAt(t, url)
		as := func(user, actions string) *backend {
			const createUser, createACL = 3001, 3006
			_, err := f.backend.client.Call(f.ctx, server.Brokers[0].Addr(), createUser, remoting.Fields{"username": user}, []byte(`{"password":"secret","userType":"Normal"}`))
			require.NoError(t, err)
			entry := `{"resource":"%s:*","actions":[` + actions + `],"decision":"Allow"}`
			_, err = f.backend.client.Call(f.ctx, server.Brokers[0].Addr(), createACL, remoting.Fields{"subject": "User:" + user},
				fmt.Appendf(nil, `{"subject":"User:%s","policies":[{"entries":[`+entry+","+entry+`]}]}`, user, "Topic", "Group"))
			require.NoError(t, err)
			f.settings.URLs = []string{"rocketmq://" + user + ":secret@" + server.Addr()}
			return f.open()
		}
		for missing, actions := range map[string]string{"Get": `"Pub","Sub"`, "Create": `"Pub","Sub","Get"`} {
			b := as("without"+missing, actions)
			err := b.Declare(f.ctx, f.sub)
			require.ErrorIs(t, err, backends.ErrDenied)
			assert.ErrorContains(t, err, "needs the permission "+missing)
			require.NoError(t, b.Close())
		}
		b := as("enough", `"Pub","Sub","Get","Create"`)
		require.NoError(t, b.Declare(f.ctx, f.sub))
		assert.ErrorContains(t, f.answers(as("sender", `"Pub"`), sized("m", 1))[0], "needs the permission Get")
		require.NoError(t, f.answers(b, sized("m", 1))[0])
		f.take(f.consume(b), 1)
		_, err := b.Inspect(f.ctx, f.sub)
		assert.NoError(t, err)
	})

	t.Run("Inspect", func(t *testing.T) {
		f := fixtureAt(t, url)
		f.declare()
		configure(f, "fileReservedTime=48")
		defer configure(f, "fileReservedTime=0\nflushDiskType=SYNC_FLUSH")
		inspect := func() backends.Storage {
			storage, err := f.backend.Inspect(f.ctx, f.sub)
			require.NoError(t, err)
			return storage
		}
		f.send(sized("handled", 1))
		f.handleAndStop(1)
		assert.Equal(t, backends.Storage{Retention: 48 * time.Hour}, inspect())

		pause()
		before := time.Now()
		f.send(sized("oldest", 1))
		pause()
		f.send(sized("newest", 1))
		configure(f, "flushDiskType=ASYNC_FLUSH")
		storage := inspect()
		assert.WithinRange(t, storage.Oldest, before.Add(-2*time.Millisecond), time.Now().Add(-shortestLoss*time.Millisecond))
		require.Len(t, storage.Risks, 1)
		assert.Contains(t, storage.Risks[0], "set flushDiskType=SYNC_FLUSH")
	})

	// A broker deletes nothing in its first minute.
	t.Run("RetentionIsLogged", func(t *testing.T) {
		f := fixtureAt(t, url)
		f.declare()
		for range 12 {
			f.send(sized("old", 100_000))
		}
		f.send(sized("last", 1))
		testenv.Eventually(t, "the broker to delete messages", func() bool {
			first, err := f.backend.client.FirstOffset(f.ctx, f.firstQueue())
			return err == nil && first > 0
		})
		for messages := f.consume(f.backend); f.take(messages, 1)[0].UUID != "last"; {
			t.Log("an old message is left")
		}
		f.awaitLog(`level=ERROR msg="messages were lost`)
		configure(f, "fileReservedTime=72")
	})

	t.Run("AKilledBrokerLosesNothing", func(t *testing.T) {
		f := fixtureAt(t, url)
		f.declare()
		running := f.consume(f.backend)
		f.send(sized("older", 1))
		f.take(running, 1)
		f.sub.Handler = "stopped"
		f.declare()
		f.send(sized("before", 1))
		f.take(running, 1)

		server.Kill()
		for _, b := range []*backend{f.backend, f.open()} {
			answer := f.answers(b, sized("during", 1))[0]
			require.Error(t, answer)
			require.NotErrorIs(t, answer, backends.ErrUnroutable)
		}
		require.NoError(t, server.Start(f.ctx))

		restarted := f.open()
		require.NoError(t, restarted.Declare(f.ctx, f.sub))
		f.send(sized("after", 1))
		assert.Equal(t, []string{"before", "after"}, f.take(f.consume(restarted), 2).IDs(), "the group's offsets were never written")
		assert.Equal(t, []string{"after"}, f.take(running, 1).IDs())
	})
}
