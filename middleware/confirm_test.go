package middleware_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/fault"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
)

// scripted is a user's own publisher. It gives its answers in turn, and then takes everything.
type scripted struct {
	answers []error
	ids     notes[string]
}

func failing(n int, err error) *scripted { return &scripted{answers: slices.Repeat([]error{err}, n)} }

func (p *scripted) Publish(_ string, messages ...*message.Message) error {
	if n := p.ids.add(messages[0].UUID); n <= len(p.answers) {
		return p.answers[n-1]
	}
	return nil
}

func (*scripted) Close() error { return nil }

func TestConfirmCommitsOutputWithTheHandler(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		b := newBooks(in, middleware.InboxConfig{})
		confirm := must(middleware.Confirm(middleware.ConfirmConfig{Outbox: newOutbox(t, in), Topic: "shipped"}))
		handle := func(size int) error {
			return producing(func(msg *message.Message) ([]*message.Message, error) {
				return []*message.Message{message.NewMessage("", make([]byte, size))}, b.write(msg)
			}, b.dedup, confirm)(newMessage(t.Context(), "1"))
		}
		assert.Equal(t, fault.Permanent, fault.Of(handle(5<<20)))
		require.NoError(t, handle(1))
		require.NoError(t, handle(1))
		assert.Equal(t, []string{"1"}, b.effects(t))
		const id = "5e745a67-6a54-8c42-a4db-5edfe127b8db" // every release must derive the same one
		assert.Equal(t, 1, in.Stored().Queued().On("shipped").WithID(id).CausedBy("1").Count())
	})
}

func TestConfirmWaitsOutAnOutageButNotARefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runs := 0
		handle := func(cfg middleware.ConfirmConfig) error {
			return producing(func(msg *message.Message) ([]*message.Message, error) {
				runs++
				return []*message.Message{msg}, nil
			}, must(middleware.Confirm(cfg)))(newMessage(t.Context(), "1"))
		}
		away := failing(20, errBoom)
		require.NoError(t, handle(middleware.ConfirmConfig{Publisher: away, Topic: "shipped"}))
		assert.Len(t, away.ids.all(), 21)
		assert.Equal(t, 1, runs)
		require.ErrorIs(t, handle(middleware.ConfirmConfig{Publisher: failing(1, backends.ErrRefused), Topic: "shipped"}), backends.ErrRefused)
		require.ErrorContains(t, handle(middleware.ConfirmConfig{Publisher: away}), "no topic")
	})
}

func TestSendOutcomes(t *testing.T) {
	for name, c := range map[string]struct {
		transport, outbox *scripted
		option            outbox.Option
		route             middleware.Route
		tries             int
		degraded          bool
	}{
		"at once":            {transport: failing(0, nil), route: middleware.Direct, tries: 1},
		"the third retry":    {transport: failing(3, errBoom), route: middleware.Direct, tries: 4},
		"no outbox":          {transport: failing(4, errBoom), tries: 4},
		"unavailable":        {transport: failing(4, errBoom), outbox: new(scripted), route: middleware.ViaOutbox, tries: 4, degraded: true},
		"both ways fail":     {transport: failing(4, errBoom), outbox: failing(1, errBoom), tries: 4, degraded: true},
		"full":               {transport: failing(1, backends.ErrFull), outbox: new(scripted), route: middleware.ViaOutbox, tries: 1},
		"denied":             {transport: failing(1, backends.ErrDenied), outbox: new(scripted), route: middleware.ViaOutbox, tries: 1},
		"unroutable":         {transport: failing(1, backends.ErrUnroutable), outbox: new(scripted), route: middleware.ViaOutbox, tries: 1},
		"optional":           {transport: failing(1, backends.ErrUnroutable), option: outbox.Optional(), route: middleware.Direct, tries: 1},
		"keyed":              {transport: new(scripted), outbox: new(scripted), option: outbox.Key("k"), route: middleware.ViaOutbox},
		"delayed":            {transport: new(scripted), outbox: new(scripted), option: outbox.After(m), route: middleware.ViaOutbox},
		"delayed, no outbox": {transport: new(scripted), option: outbox.After(m)},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var outcomes []middleware.Outcome
				cfg := middleware.ConfirmPublisherConfig{Logger: testenv.Logger(t), OnOutcome: func(o middleware.Outcome) { outcomes = append(outcomes, o) }}
				if c.outbox != nil {
					cfg.Outbox = c.outbox
				}
				p, msg := must(middleware.NewConfirmPublisher(c.transport, cfg)), newMessage(t.Context(), "1")
				defer p.Close()
				if c.option != nil {
					c.option(msg)
				}
				route, err := p.Send(t.Context(), topic, msg)
				assert.Equal(t, c.route, route)
				assert.Equal(t, route == "", err != nil, "error: %v", err)
				assert.Len(t, c.transport.ids.all(), c.tries)
				require.Len(t, outcomes, 1)
				assert.Equal(t, middleware.Outcome{Topic: topic, Message: outcomes[0].Message, Route: route, Tries: c.tries, Err: err}, outcomes[0])
				time.Sleep(9 * s)
				assert.Equal(t, c.degraded, p.Degraded())
				time.Sleep(2 * s)
				assert.False(t, p.Degraded())
			})
		})
	}
}

func TestExpiredCallerDegradesNobody(t *testing.T) {
	p := must(middleware.NewConfirmPublisher(new(scripted), middleware.ConfirmPublisherConfig{Outbox: failing(1, errBoom)}))
	defer p.Close()
	ctx, cancel := context.WithTimeout(t.Context(), -s)
	defer cancel()
	require.ErrorIs(t, p.Publish(topic, newMessage(ctx, "1")), context.DeadlineExceeded)
	assert.False(t, p.Degraded())
}
