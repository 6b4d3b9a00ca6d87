package console

import (
	"cmp"
	"slices"

	"github.com/millrace-go/millrace/admin"
)

// button starts an action. One that needs no confirmation posts at once.
type button struct {
	Label, Class, Address string
	Post                  bool
}

// offer returns the button for an action if that can be done. It leads to "confirm" or "act", and the pairs name what it is about.
func (p page) offer(can bool, label, class, to, do string, pairs ...any) []button {
	if !can || p.ReadOnly {
		return nil
	}
	return []button{{label, class, link(to, nil, append(pairs, "do", do, "back", p.Here)...), to == "act"}}
}

// Buttons returns the actions that a message allows, so that they are the same wherever it shows.
func (p page) Buttons(topic, id string, can admin.Choices) []button {
	return slices.Concat(
		p.offer(can.Cancel, "Cancel", "danger", "confirm", "cancel", "topic", topic, "id", id),
		p.offer(can.Settle, "Check now", "", "act", "recheck", "topic", topic, "id", id),
		p.offer(can.Settle, "Roll back", "danger", "confirm", "rollback", "topic", topic, "id", id),
		p.offer(can.Settle, "Commit", "", "confirm", "commit", "topic", topic, "id", id),
		p.offer(can.Resolve, "Discard", "danger", "confirm", "discard", "topic", topic, "message", id),
		p.offer(can.Resolve, "Replay", "", "confirm", "replay", "topic", topic, "message", id))
}

// CancelButton returns the button for a message at a handler.
func (p page) CancelButton(label, handler, topic, id string) []button {
	return p.offer(id != "", label, "danger", "confirm", doCancelRun, "handler", handler, "topic", topic, "id", id)
}

// RowButtons returns the actions on a message in a list, and at each of its handlers.
func (p page) RowButtons(s admin.Summary) []button {
	buttons := p.Buttons(s.Topic, s.ID, s.Can)
	for _, o := range s.Handlers {
		if o.CanCancel {
			buttons = append(buttons, p.CancelButton("Cancel at "+o.Handler, o.Handler, s.Topic, s.ID)...)
		}
	}
	return buttons
}

// SagaButtons returns the actions on an instance, or on its timer if that is named. They hold only while it stays as it is.
func (p page) SagaButtons(s admin.SagaInstance, timer string) []button {
	about := []any{"saga", s.Saga, "id", s.ID, "name", cmp.Or(timer, s.Step), "through", s.UpdatedAt.UnixMicro()}
	is := func(status admin.SagaStatus) bool { return !s.Busy && timer == "" && s.Status == status }
	return slices.Concat(
		p.offer(!s.Busy && timer != "", "Fire now", "", "confirm", "fire-timer", about...),
		p.offer(is(admin.SagaRunning), "Give up", "danger", "confirm", "give-up", about...),
		p.offer(is(admin.SagaStuck), "Retry the undo", "", "act", "retry-undo", about...),
		p.offer(is(admin.SagaStuck), "Mark as undone", "danger", "confirm", "mark-undone", about...))
}

// ScheduleButtons returns the actions on a schedule. Pause and Resume come last, so that they keep their place.
func (p page) ScheduleButtons(s schedule) []button {
	return slices.Concat(
		p.offer(s.Overdue || s.Paused() && s.Due, "Skip due ticks", "danger", "confirm", "skip-schedule", "schedule", s.Name),
		p.offer(s.allows("remove-schedule"), "Remove", "danger", "confirm", "remove-schedule", "schedule", s.Name),
		p.offer(s.allows("fire-schedule"), "Fire", "", "confirm", "fire-schedule", "schedule", s.Name),
		p.offer(!s.Paused(), "Pause", "switch", "act", "pause-schedule", "schedule", s.Name),
		p.offer(s.Paused() && !s.Due, "Resume", "switch", "act", "resume-schedule", "schedule", s.Name),
		p.offer(s.Paused() && s.Due, "Resume", "switch", "confirm", "resume-schedule", "schedule", s.Name)) // its catching up cannot be taken back
}
