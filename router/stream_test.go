package router_test

import (
	"context"
	"database/sql"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

// Promise: Order per key, on request.
func TestEventsOfAStreamShareOneOrder(t *testing.T) {
	everywhere(t, func(s *shop) {
		const accounts = 30
		stream := router.NewStream(s.Topic.Name())
		var mu sync.Mutex
		seen := map[int][]string{}
		var events []router.Topic[event]
		var cases []router.Case
		for _, name := range []string{"opened", "credited", "closed"} {
			e := router.NewEvent[event](stream, name)
			events = append(events, e)
			cases = append(cases, e.Do(func(ctx context.Context, tx *sql.Tx, account event) error {
				mu.Lock()
				seen[account.N] = append(seen[account.N], name)
				mu.Unlock()
				return record(ctx, tx, name, account.N)
			}))
		}
		var r *router.Router
		for range 2 {
			r = s.Router()
			stream.Handle(r, "projection", cases, router.Ordered())
			s.Start(r)
		}
		for _, s.Topic = range events {
			s.PublishAll(r, accounts, func(n int) []outbox.Option { return []outbox.Option{outbox.Key(fmt.Sprint(n))} })
		}

		s.Expect("closed", upTo(accounts)...)
		mu.Lock()
		defer mu.Unlock()
		for account := range accounts {
			assert.Equal(s, []string{"opened", "credited", "closed"}, seen[account])
		}
	})
}

func TestMistakesInAStreamAreNamed(t *testing.T) {
	s := onSQLite(t)
	stream := router.NewStream("account")
	opened, closed := router.NewEvent[event](stream, "opened"), router.NewEvent[event](stream, "closed")
	do := opened.Do(recorder("h"))
	r := s.Router()
	want := map[string]struct {
		cases []router.Case
		opts  []router.HandlerOption
	}{
		"it needs at least one case":               {},
		"and not both kinds":                       {cases: []router.Case{do, closed.DoExternal(func(context.Context, event) error { return nil })}},
		"event opened has two cases":               {cases: []router.Case{do, opened.Ignore()}},
		"the function for event closed is nil":     {cases: []router.Case{closed.Do(nil)}},
		"is no event of a stream":                  {cases: []router.Case{s.Topic.Do(recorder("h"))}},
		`event "paid" belongs to stream "order"`:   {cases: []router.Case{do, router.NewEvent[event](router.NewStream("order"), "paid").Ignore()}},
		`event name "two words"`:                   {cases: []router.Case{do, router.NewEvent[event](stream, "two words").Ignore()}},
		"remove Tags":                              {[]router.Case{do}, []router.HandlerOption{router.Tags("opened")}},
		"for event closed, which it does not take": {[]router.Case{do}, []router.HandlerOption{closed.Compensate(nil)}},
	}
	for _, mistake := range want {
		stream.Handle(r, testenv.Name(t, "h"), mistake.cases, mistake.opts...)
	}
	s.Topic.Handle(r, "plain", recorder("plain"), router.IgnoreUnknown())
	err := r.Run(t.Context())
	for text := range want {
		assert.ErrorContains(t, err, text)
	}
	assert.ErrorContains(t, err, "IgnoreUnknown is for the handler of a stream")

	_, err = opened.Message(event{}, outbox.Tag("vip"))
	assert.ErrorIs(t, err, outbox.ErrInvalid)
	msg, err := opened.Message(event{})
	require.NoError(t, err)
	_, err = closed.Decode(msg)
	assert.EqualError(t, err, `the message is event "opened", not closed`)
}
