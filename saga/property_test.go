package saga_test

import (
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/routertest"
	"github.com/millrace-go/millrace/saga"
)

// The saga and its participants have a harness each. The test is the network between them: it holds messages back,
// shuffles them, and repeats them under new ids, which the inbox does not recognise.
//
// Promise: Sagas.
func TestEveryInstanceEndsCompletedOrFullyUndone(t *testing.T) {
	t.Parallel()
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			playStorm(t, rand.New(rand.NewPCG(seed, 0)))
		})
	}
}

func playStorm(t *testing.T, random *rand.Rand) {
	const instances = 24
	steps, ctx := []string{"a", "b", "c"}, t.Context()
	owner := routertest.New(t, router.Config{}, router.WithLogger(testenv.Logger(t)))
	participants := routertest.New(t, router.Config{}, router.WithLogger(testenv.Logger(t)))
	network := new(tap).listen(participants.Router, "saga.test.storm")

	var mu sync.Mutex
	effects, refusals := map[string][]string{}, map[string]bool{}
	apply := func(id, effect string) error {
		mu.Lock()
		defer mu.Unlock()
		if refusals[id+effect] {
			refusals[id+effect] = effect[0] == '+' // an undo is refused only once
			return saga.Refuse("no")
		}
		effects[id] = append(effects[id], effect)
		return nil
	}
	storm, start := saga.New[string](owner.Router, "storm"), router.NewTopic[string]("start")
	saga.Start(storm, start, func(id string) string { return id }, func(_ context.Context, s *saga.Instance[string], id string) error {
		s.State = id
		return nil
	})
	for _, name := range steps {
		action := saga.NewAction(name, router.NewTopic[string]("do."+name), router.NewTopic[string]("undo."+name))
		saga.Step(storm, action, 10*time.Minute, func(id string) string { return id })
		network.listen(owner.Router, "do."+name, "undo."+name)
		action.Handle(participants.Router,
			func(_ context.Context, _ *sql.Tx, id *string) error { return apply(*id, "+"+name) },
			func(_ context.Context, _ *sql.Tx, id string) error { return apply(id, "-"+name) })
	}

	var held []*message.Message
	for i := range instances {
		id := fmt.Sprint(i)
		for _, name := range steps {
			refusals[id+"+"+name], refusals[id+"-"+name] = random.IntN(10) == 0, random.IntN(6) == 0
		}
		msg, err := start.Message(id, outbox.Metadata("topic", "start"))
		require.NoError(t, err)
		held = append(held, msg)
	}
	for round := 0; ; round++ {
		require.Less(t, round, 100, "the instances do not end")
		calm := round >= 25
		// Sorted first, so that the seed alone decides what happens to each message.
		held = append(held, network.take()...)
		slices.SortFunc(held, func(x, y *message.Message) int { return strings.Compare(describe(x), describe(y)) })
		random.Shuffle(len(held), func(i, j int) { held[i], held[j] = held[j], held[i] })
		var now, later []*message.Message
		for _, msg := range held {
			luck := random.IntN(10)
			if calm || luck < 6 {
				now = append(now, msg)
			}
			if !calm && luck >= 5 {
				later = append(later, msg)
			}
		}
		held = later
		deliverAll(t, now, owner, participants)
		if !calm {
			owner.Advance(3 * time.Minute)
			continue
		}
		stuck, err := owner.Router.Admin().Sagas(ctx, admin.SagaFilter{Status: admin.SagaStuck})
		require.NoError(t, err)
		if len(now)+len(stuck.Items) == 0 {
			break
		}
		for _, s := range stuck.Items {
			require.NoError(t, owner.Router.Admin().RetryUndo(ctx, "storm", s.ID, s.Step))
			owner.RunUntilIdle()
		}
	}

	all, err := owner.Router.Admin().Sagas(ctx, admin.SagaFilter{})
	require.NoError(t, err)
	require.Len(t, all.Items, instances)
	seen := map[string]bool{}
	for _, s := range all.Items {
		got := strings.Join(effects[s.ID], "")
		allowed := map[admin.SagaStatus][]string{admin.SagaCompleted: {"+a+b+c"}, admin.SagaUndone: {"", "+a-a", "+a+b-b-a", "+a+b+c-c-b-a"}}
		require.Contains(t, allowed[s.Status], got, "%+v", s)
		seen[got] = true
	}
	require.GreaterOrEqual(t, len(seen), 4, "the storm is too tame: %v", seen)
	owner.RequireNoPoison()
	participants.RequireNoPoison()
}

// describe leaves out what is random in a message.
func describe(msg *message.Message) string {
	call, _ := envelope.ParseCall(msg.Metadata[envelope.SagaCall])
	return fmt.Sprint(msg.Metadata["topic"], call.ID, call.Name, call.Undo, msg.Metadata[envelope.SagaEvent], string(msg.Payload))
}

// deliverAll lets each side run its messages at the same time.
func deliverAll(t *testing.T, messages []*message.Message, owner, participants *routertest.Harness) {
	owner.RunUntilIdle()
	participants.RunUntilIdle()
	for _, msg := range messages {
		to, topic := owner, msg.Metadata["topic"]
		if strings.Contains(topic, "do.") {
			to = participants
		}
		again := msg.Copy()
		again.UUID = envelope.NewID()
		require.NoError(t, to.Router.Outbox().Publish(topic, again))
	}
	participants.RunUntilIdle()
	owner.RunUntilIdle()
}
