package seal

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Spare wraps keys that the user did not ask for, so it is no slip if they seal nothing.
type Spare struct{ Keys }

// CheckClear returns an error if the topic would be published in plaintext, and that looks like a slip in the config.
// The event may be empty.
func (s *Sealer) CheckClear(topic, event string) error {
	if err := s.CheckSpelling(topic, event); err != nil {
		return err
	}
	if _, spare := s.keys.(Spare); s.keys == nil || spare || s.Mode(topic) != "" || s.topics.Load().anySealed(s.service) {
		return nil
	}
	return fmt.Errorf("the router has keys and knows of no sealed topic, so %s would be in plaintext: "+
		"list the sealed topics in encryption.topics, or pass them to router.WithSealed", topic)
}

func (t *topics) anySealed(service string) bool {
	if len(t.declared) > 0 {
		return true
	}
	for _, mode := range t.listed {
		if mode != ModeClear {
			return true
		}
	}
	for _, services := range t.recorded {
		if slices.Contains(services, service) {
			return true
		}
	}
	return false
}

// CheckSpelling is the part of [Sealer.CheckClear] that looks for a name in the config which was probably meant for this topic.
func (s *Sealer) CheckSpelling(topic, event string) error {
	t := s.topics.Load()
	if t.listed[topic] != "" || seals(t.mode(topic)) {
		return nil
	}
	for name, mode := range t.listed {
		if mode != ModeClear && (resembles(name, topic) || event != "" && (name == event || name == topic+"."+event)) {
			return fmt.Errorf("topic %s would be in plaintext, and encryption.topics has %s, which may be meant for it: "+
				"correct that name, or add `%[1]s: clear` if the topic is meant to be in plaintext", topic, name)
		}
	}
	return nil
}

// resembles ignores case, punctuation and the order of letters. It allows one wrong letter, or in a long name two, unless both are replaced.
// That mostly makes another word, as in card and cash.
func resembles(a, b string) bool {
	const short = 7
	a, b = letters(a), letters(b)
	if max(len(a)-len(b), len(b)-len(a)) > 2 {
		return false
	}
	switch edits := levenshtein.ComputeDistance(a, b); {
	case edits <= 1, len(a) == len(b) && sorted(a) == sorted(b):
		return true
	case edits > 2, max(len(a), len(b)) <= short:
		return false
	case len(a) != len(b):
		return true
	}
	replaced := 0
	for i := range len(a) {
		if a[i] != b[i] {
			replaced++
		}
	}
	return replaced > 2 // so the two edits have shifted the letters between them
}

func letters(name string) string {
	return strings.Map(func(c rune) rune {
		if strings.ContainsRune("_.:-", c) {
			return -1
		}
		return c
	}, strings.ToLower(name))
}

func sorted(s string) string { return string(slices.Sorted(slices.Values([]byte(s)))) }
