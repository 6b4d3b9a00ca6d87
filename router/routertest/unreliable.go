package routertest

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/millrace-go/millrace/internal/heal"
)

// Unreliable makes the transport drop, repeat and reorder what the service publishes, until end is called.
// The seed chooses which messages. Healing works on the harness's clock, so [Harness.Advance] brings back
// what was lost. End does that too: it advances the clock by a minute.
func (h *Harness) Unreliable(seed uint64) (end func()) {
	h.t.Helper()
	h.RunUntilIdle()
	h.transport.setMischief(rand.New(rand.NewPCG(seed, 0)))
	return func() {
		h.t.Helper()
		h.transport.setMischief(nil)
		h.Advance(healingTime)
	}
}

// healingTime is how long healing may take once the transport works.
const healingTime = time.Minute

// stepHealers lets the services check for lost messages.
func (h *Harness) stepHealers() {
	h.t.Helper()
	h.check(h.healer.Step(context.Background()))
	h.transport.passLetters()
}

// endpoint is one router's end of the transport.
type endpoint struct {
	*transport
	h *Harness
}

// TakeHealer keeps the router from running its healer, whose ticks would race with the harness's clock.
func (e endpoint) TakeHealer(healer *heal.Healer) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.h.healer, e.healers[e.h.service] = healer, healer
}

func (t *transport) setMischief(dice *rand.Rand) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.dice = dice; dice == nil {
		t.log, t.held = append(t.log, t.held...), nil
		t.grown.Raise()
	}
}

// mangle returns what the readers get now that a message is sent. It needs the mutex.
func (t *transport) mangle(c carried) (now []carried) {
	if t.dice == nil {
		return []carried{c}
	}
	again := carried{topic: c.topic, msg: c.msg, cause: repeated}
	switch t.mangled, c.dropped = true, true; t.dice.IntN(8) {
	case 0, 1:
	case 2:
		t.held = append(t.held, again)
	case 3:
		c.dropped, t.held = false, append(t.held, again)
	default:
		c.dropped = false
	}
	now = []carried{c}
	if i := t.dice.IntN(4); i < len(t.held) {
		now, t.held = append(now, t.held[i]), slices.Delete(t.held, i, i+1)
	}
	return now
}

// passLetters gives each service the letters of the healing topic, and the answers to them. They too can be lost or repeated.
func (t *transport) passLetters() {
	for letter, healers := t.nextLetter(); letter != nil; letter, healers = t.nextLetter() {
		for _, healer := range healers {
			healer.Hear(context.Background(), letter)
		}
	}
}

func (t *transport) nextLetter() (letter []byte, to []*heal.Healer) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.letters) == 0 {
		return nil, nil
	}
	letter, t.letters = t.letters[0], t.letters[1:]
	for _, service := range slices.Sorted(maps.Keys(t.healers)) {
		copies := 1
		if t.dice != nil {
			copies = [...]int{0, 1, 1, 1, 2}[t.dice.IntN(5)]
		}
		to = append(to, slices.Repeat([]*heal.Healer{t.healers[service]}, copies)...)
	}
	return letter, to
}

// needsHealing reports whether the transport has ever misbehaved. Until then, the harness spends no time on healing.
func (t *transport) needsHealing() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.mangled
}
