package messages

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/admin/fleet"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/poison"
)

// Journey is a set of related messages, such as those of one order, through every database of a [Fleet].
type Journey struct {
	// Steps are in order of time, except that each comes straight after the step that caused it.
	Steps     []JourneyStep     `json:"steps"`
	Unchecked []fleet.Unchecked `json:"unchecked"`
}

// JourneyStep is one message of a [Journey], with its handlers in all databases. Its Caused is empty, because those are steps too.
type JourneyStep struct {
	// Depth is how many of the journey's steps led to this one.
	Depth int `json:"depth"`
	Log
}

const (
	maxSteps = 100
	// maxKeyed leaves room in a journey for what the messages of a busy key have caused.
	maxKeyed = 25
)

// Follow finds the messages whose id, key or correlation id is text. It adds the messages that caused them,
// and those that they caused, up to 100 in all. If it finds none, the journey has no steps.
func (f Fleet) Follow(ctx context.Context, text string) Journey {
	sites, unchecked := f.Sites(ctx)
	j := Journey{Steps: []JourneyStep{}, Unchecked: unchecked}
	if text == "" {
		return j
	}
	var (
		members = base.Convert(sites, func(s fleet.Site) *fleet.Member { return s.From })
		logs    = map[base.Touched]*Log{}
		known   = map[string]bool{text: true}
		q       = clues{Causes: []string{text}, Key: text, Correlations: []string{text}}
	)
	for round := 0; len(q.Causes) > 0; round++ {
		answers, unchecked := fleet.Ask(ctx, f.Fleet, members, q.follow)
		members = base.Convert(answers, func(a fleet.Answer[leads]) *fleet.Member { return a.From })
		j.note(unchecked...)
		var next []string
		q = clues{}
		for _, a := range answers {
			j.note(a.Value.unchecked...)
			for _, l := range a.Value.logs {
				ref := base.Touched{Topic: l.Topic, ID: l.ID}
				if logs[ref] = merge(logs[ref], l); l.Message == nil {
					continue
				}
				correlation := string(l.Message.Metadata[envelope.Correlation])
				if next = append(next, string(l.Message.Metadata[envelope.Causation]), correlation); round == 0 && correlation != "" && correlation != text {
					q.Correlations = []string{correlation} // a message that was asked for by id brings its whole chain
				}
			}
			next = append(next, a.Value.ids...)
		}
		for _, id := range next {
			switch {
			case id == "" || known[id]:
			case len(logs)+len(q.Causes) >= maxSteps:
				j.note(fleet.Unchecked{Reason: fmt.Sprintf("more than %d messages are related, and the others are left out: follow one of them by its id", maxSteps)})
			default:
				known[id], q.Causes = true, append(q.Causes, id)
			}
		}
	}
	for _, l := range logs {
		expectEverywhere(l, sites)
		l.Caused = []Summary{}
		l.conclude()
	}
	j.Steps = arrange(slices.Collect(maps.Values(logs)))
	return j
}

func (j *Journey) note(unchecked ...fleet.Unchecked) {
	for _, u := range unchecked {
		if !slices.Contains(j.Unchecked, u) {
			j.Unchecked = append(j.Unchecked, u)
		}
	}
}

// clues are what one round of a search asks each database. The causes are also read as messages.
type clues tables.Kin

// leads are one database's answer.
type leads struct {
	logs      []*Log
	ids       []string // of related messages
	unchecked []fleet.Unchecked
}

func (l *leads) note(service, format string, args ...any) {
	l.unchecked = append(l.unchecked, fleet.Unchecked{Service: service, Reason: fmt.Sprintf(format, args...)})
}

func (c clues) follow(ctx context.Context, a *base.Scope) (l leads, err error) {
	pool, service := a.DB.Pool(), a.Config.Service
	// The queue comes before the history, so that a message which moves meanwhile is found twice rather than never.
	var whole bool
	if l.ids, whole, err = tables.Queue.Related(ctx, pool, tables.Kin(c), recentRows, maxSteps+1); err != nil {
		return l, err
	}
	if !whole {
		l.note(service, "of the waiting messages in the database of %s, only the newest %d were searched by key, cause and correlation id", service, recentRows)
	}
	for _, id := range c.Causes {
		logs, err := Records(ctx, a, id)
		if err != nil {
			return l, err
		}
		caused, err := tables.History.LinkedIDs(ctx, pool, tables.ByCause, id, maxSteps+1)
		if err != nil {
			return l, err
		}
		l.logs, l.ids = slices.AppendSeq(l.logs, maps.Values(logs)), append(l.ids, caused...)
	}
	for _, correlation := range c.Correlations {
		found, err := tables.Correlations.Find(ctx, pool, service, correlation, recentRows, maxSteps+1)
		if err != nil {
			return l, err
		}
		if l.ids = append(l.ids, found.IDs...); !found.UnreadTo.IsZero() {
			l.note(service, "what %s sent from %s to %s was not searched by correlation id: a running instance adds it to the index within minutes",
				service, cmp.Or(base.Stamp(found.UnreadFrom), "the start"), base.Stamp(found.UnreadTo))
		}
		if found.UnreadPoison {
			l.note(service, "only the newest poison entries of %s were searched by correlation id", service)
		}
	}
	if c.Key == "" {
		return l, nil
	}
	return l, l.addKeyed(ctx, a, c.Key)
}

func (l *leads) addKeyed(ctx context.Context, a *base.Scope, key string) error {
	entries, err := a.PoisonStore.List(ctx, poison.Filter{Key: key, Limit: maxSteps + 1})
	if err != nil {
		return err
	}
	sent, err := tables.History.LinkedIDs(ctx, a.DB.Pool(), tables.ByKey, key, maxKeyed+1)
	if len(sent) > maxKeyed {
		sent = sent[:maxKeyed]
		l.note(a.Config.Service, "of the sent messages with this key in the database of %s, only the newest %d were followed", a.Config.Service, maxKeyed)
	}
	// Poison comes first, because it may be what holds the key.
	l.ids = slices.Concat(base.Convert(entries, func(e poison.Entry) string { return e.MessageID }), l.ids, sent)
	return err
}

// merge joins what two databases know of a message. Two services that share a database tell the same, so nothing is added twice.
func merge(l, other *Log) *Log {
	if l == nil {
		return other
	}
	if l.Service == "" && other.Service != "" { // the publisher's record leads
		l, other = other, l
	}
	l.Message, l.State = cmp.Or(l.Message, other.Message), cmp.Or(l.State, other.State)
	for _, o := range other.Handlers {
		if own := l.outcome(o.Service, o.Handler); own.State == "" {
			*own = o
		}
	}
	for _, action := range other.Actions {
		if !slices.ContainsFunc(l.Actions, func(own Action) bool { return own.ID == action.ID && own.At.Equal(action.At) }) {
			l.Actions = append(l.Actions, action)
		}
	}
	slices.SortStableFunc(l.Actions, func(a, b Action) int { return a.At.Compare(b.At) })
	return l
}

// expectEverywhere adds the handlers of all databases that should get a sent message and have no record of it.
func expectEverywhere(l *Log, sites []fleet.Site) {
	publisher := slices.IndexFunc(sites, func(s fleet.Site) bool { return s.From.Service == l.Service })
	for _, s := range sites {
		l.expect(slices.DeleteFunc(slices.Clone(s.Value), func(sub tables.Subscription) bool {
			return publisher >= 0 && !sites[publisher].Reaches(sub)
		}))
	}
}

// arrange puts each message after its cause.
func arrange(logs []*Log) []JourneyStep {
	began := func(l *Log) (at time.Time) {
		for _, o := range l.Handlers {
			at = cmp.Or(at, o.At)
		}
		return cmp.Or(l.CommittedAt, at)
	}
	slices.SortFunc(logs, func(a, b *Log) int {
		return cmp.Or(began(a).Compare(began(b)), cmp.Compare(a.ID, b.ID), cmp.Compare(a.Topic, b.Topic))
	})
	steps, placed := []JourneyStep{}, map[*Log]bool{}
	var place func(*Log, int)
	place = func(l *Log, depth int) {
		if placed[l] {
			return
		}
		placed[l], steps = true, append(steps, JourneyStep{depth, *l})
		for _, next := range logs {
			if next.CausedBy == l.ID {
				place(next, depth+1)
			}
		}
	}
	for _, l := range logs {
		if !slices.ContainsFunc(logs, func(cause *Log) bool { return cause.ID == l.CausedBy }) {
			place(l, 0)
		}
	}
	for _, l := range logs { // ids that are used again can make a circle
		place(l, 0)
	}
	return steps
}
