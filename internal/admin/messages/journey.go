package messages

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/admin/fleet"
	"github.com/millrace-go/millrace/internal/admin/sagas"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/poison"
)

// Journey is a set of related messages, such as those of one order, through every database of a [Fleet].
type Journey struct {
	// Steps are in order of time, except that each comes straight after the step that caused it.
	Steps     []JourneyStep     `json:"steps"`
	Unchecked []fleet.Unchecked `json:"unchecked"`
	// Summary counts the steps by state. Sagas are the instances that they belong to.
	Summary string        `json:"summary"`
	Sagas   []JourneySaga `json:"sagas,omitempty"`
}

// JourneySaga is a saga instance in a [Journey].
type JourneySaga struct {
	Service string `json:"service"`
	sagas.SagaInstance
}

// Refused is the state, in a journey only, of a saga's command or undo to which the participant has said no.
const Refused State = "refused"

// JourneyStep is one message of a [Journey], with its handlers in all databases. Its Caused is empty, because those are steps too.
type JourneyStep struct {
	// Depth is how many of the journey's steps led to this one.
	Depth int `json:"depth"`
	// Trouble says why it was refused, or has failed and is not done.
	Trouble string `json:"trouble,omitempty"`
	Log
}

// Problem returns the last error of a message that the handler has not consumed.
func (o Outcome) Problem() string {
	if n := len(o.Poison); n > 0 && o.State == Dead {
		return fmt.Sprintf("entry %d: %s", o.Poison[n-1].ID, o.Poison[n-1].Error)
	} else if n := len(o.Attempts); n > 0 && o.State != Consumed && o.State != Refused {
		return o.Attempts[n-1].Error
	}
	return ""
}

const (
	maxSteps = 100
	// maxKeyed leaves room in a journey for what the messages of a busy key have caused.
	maxKeyed = 25
)

// Follow finds the messages whose id, key or correlation id is text. It adds the messages that caused them,
// those that they caused, and those of their saga instances, up to 100 in all.
// If it finds none, it tries again without spaces and quotes around the text. After that, the journey has no steps.
func (f Fleet) Follow(ctx context.Context, text string) Journey {
	sites, unchecked := f.Sites(ctx)
	j := Journey{Steps: []JourneyStep{}, Unchecked: unchecked}
	for _, spelling := range spellings(text) {
		if len(j.Steps) == 0 {
			f.gather(ctx, &j, sites, spelling)
		}
	}
	return j
}

func (f Fleet) gather(ctx context.Context, j *Journey, sites []fleet.Site, text string) {
	var (
		paused  []string
		members = base.Convert(sites, func(s fleet.Site) *fleet.Member { return s.From })
		logs    = map[base.Touched]*Log{}
		notes   = map[string]string{}
		known   = map[string]bool{text: true}
		q       = clues{Causes: []string{text}, Key: text, Correlations: []string{text}}
	)
	for round := 0; len(q.Causes) > 0; round++ {
		answers, unchecked := fleet.Ask(ctx, f.Fleet, members, q.follow)
		members = base.Convert(answers, func(a fleet.Answer[leads]) *fleet.Member { return a.From })
		fleet.Note(&j.Unchecked, unchecked...)
		var next []string
		q = clues{}
		for _, a := range answers {
			fleet.Note(&j.Unchecked, a.Value.unchecked...)
			maps.Copy(notes, a.Value.notes)
			paused = append(paused, a.Value.paused...)
			for _, s := range a.Value.sagas {
				j.Sagas = append(slices.DeleteFunc(j.Sagas, func(o JourneySaga) bool { return o.Service == s.Service && o.Saga == s.Saga && o.ID == s.ID }), s)
			}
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
				fleet.Note(&j.Unchecked, fleet.Unchecked{Reason: fmt.Sprintf("more than %d messages are related, and the others are left out: follow one of them by its id", maxSteps)})
			default:
				known[id], q.Causes = true, append(q.Causes, id)
			}
		}
	}
	for _, l := range logs {
		l.expect(reached(l, sites), paused)
		l.Caused, l.Note = []Summary{}, cmp.Or(l.Note, notes[l.ID])
		l.conclude()
	}
	j.Steps = arrange(slices.Collect(maps.Values(logs)))
	j.sumUp()
}

// sumUp moves each refusal from the reply to the command that was refused, and finds the trouble.
func (j *Journey) sumUp() {
	for i, reply := range j.Steps {
		if !strings.HasPrefix(reply.Topic, envelope.SagaTopicPrefix) || !strings.Contains(reply.Note, tables.NoteRefused) {
			continue
		}
		if command := slices.IndexFunc(j.Steps, func(s JourneyStep) bool { return s.ID == reply.CausedBy }); command >= 0 {
			i = command
			for k, o := range j.Steps[i].Handlers {
				if o.Service == reply.Service && o.Handler == base.CallOf(reply.Message).Handler() {
					j.Steps[i].Handlers[k].State = Refused
				}
			}
		}
		if j.Steps[i].Trouble = reply.Note; j.Steps[i].State == Consumed {
			j.Steps[i].State = Refused
		}
	}
	counts := map[State]int{}
	for i := range j.Steps {
		s := &j.Steps[i]
		for _, o := range s.Handlers {
			if o.State == Dead || o.State == ConsumeFailed || o.State == Postponed {
				s.Trouble = fmt.Sprintf("%s/%s: %s", o.Service, o.Handler, cmp.Or(o.Problem(), o.Note))
			}
		}
		if counts[s.State]++; s.State == Dead || s.State == SendFailed {
			s.Trouble = cmp.Or(s.Trouble, s.Note)
		}
	}
	j.Summary = strings.Join(base.Convert(slices.Sorted(maps.Keys(counts)), func(s State) string { return fmt.Sprint(counts[s], " ", s) }), ", ")
}

// clues are what one round of a search asks each database. The causes are also read as messages.
type clues tables.Kin

// leads are one database's answer.
type leads struct {
	logs      []*Log
	ids       []string // of related messages
	unchecked []fleet.Unchecked
	paused    []string // queues
	sagas     []JourneySaga
	notes     map[string]string // what the messages meant to a saga, by id
}

func (l *leads) note(service, format string, args ...any) {
	l.unchecked = append(l.unchecked, fleet.Unchecked{Service: service, Reason: fmt.Sprintf(format, args...)})
}

func (c clues) follow(ctx context.Context, a *base.Scope) (l leads, err error) {
	pool, service := a.DB.Pool(), a.Config.Service
	if l.paused, err = tables.Pauses.All(ctx, pool); err != nil {
		return l, err
	}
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
	if err := l.addSagas(ctx, a, c.Key); err != nil || c.Key == "" {
		return l, err
	}
	err = l.addKeyed(ctx, a, c.Key)
	return l, err
}

// addSagas follows the instances that have the key as their id, or own a message. Only they remember their timers and requests.
func (l *leads) addSagas(ctx context.Context, a *base.Scope, key string) error {
	l.notes = map[string]string{}
	var messages []tables.SagaClue
	for _, log := range l.logs {
		if m := log.Message; m != nil {
			call := base.CallOf(m)
			messages = append(messages, tables.SagaClue{Topic: cmp.Or(string(m.Metadata[envelope.SagaReplyTo]), log.Topic), Call: call})
			if m.Metadata[envelope.SagaEvent] == envelope.SagaRefused { // its saga may be in a database that is not searched
				l.notes[log.ID] = a.ShowError(call.Subject() + " " + tables.NoteRefused + string(m.Metadata[envelope.SagaReason]))
			}
		}
	}
	rows, err := tables.Sagas.Related(ctx, a.DB.Pool(), a.Config.Service, key, messages)
	for i := 0; i < len(rows) && err == nil; i++ {
		row, s := rows[i], JourneySaga{Service: a.Config.Service}
		s.SagaInstance, err = sagas.Describe(ctx, a, row)
		l.sagas = append(l.sagas, s)
		for _, m := range row.Progress.Messages {
			if row.Owns(m) || row.ID == key {
				l.ids, l.notes[m.ID] = append(l.ids, m.ID), cmp.Or(l.notes[m.ID], a.ShowError(m.Note))
			}
		}
	}
	return err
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
	return l
}

// reached returns the subscriptions, in all databases, that the message's transport can reach.
func reached(l *Log, sites []fleet.Site) (subs []tables.Subscription) {
	for _, s := range sites {
		subs = append(subs, s.Value...)
	}
	publisher := slices.IndexFunc(sites, func(s fleet.Site) bool { return s.From.Service == l.Service })
	return slices.DeleteFunc(subs, func(sub tables.Subscription) bool { return publisher >= 0 && !sites[publisher].Reaches(sub) })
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
		placed[l], steps = true, append(steps, JourneyStep{Depth: depth, Log: *l})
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
