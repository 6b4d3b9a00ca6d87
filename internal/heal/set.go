package heal

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"iter"
	"slices"
)

// A set of numbers is sorted spans that do not touch. Its methods do not change it.
type set []span

// A span includes both of its ends.
type span struct{ first, last int64 }

func setOf(numbers ...int64) set {
	var s set
	for _, n := range slices.Sorted(slices.Values(numbers)) {
		s = s.extend(span{n, n})
	}
	return s
}

// extend builds a set from spans that come in the order of their first numbers.
func (s set) extend(next span) set {
	if n := len(s); n > 0 && next.first <= s[n-1].last+1 {
		s[n-1].last = max(s[n-1].last, next.last)
		return s
	}
	return append(s, next)
}

// from returns the spans that end at n or later.
func (s set) from(n int64) set {
	i, _ := slices.BinarySearchFunc(s, n, func(sp span, n int64) int { return cmp.Compare(sp.last, n) })
	return s[i:]
}

func (s set) has(n int64) bool {
	rest := s.from(n)
	return len(rest) > 0 && rest[0].first <= n
}

func (s set) plus(other set) set {
	if len(other) == 0 {
		return s
	}
	sum := make(set, 0, len(s)+len(other))
	for len(s)+len(other) > 0 {
		if len(s) == 0 || len(other) > 0 && other[0].first < s[0].first {
			s, other = other, s
		}
		sum, s = sum.extend(s[0]), s[1:]
	}
	return sum
}

func (s set) minus(other set) (rest set) {
	for _, sp := range s {
		for _, cut := range other.from(sp.first) {
			if cut.first > sp.last {
				break
			}
			if cut.first > sp.first {
				rest = append(rest, span{sp.first, cut.first - 1})
			}
			sp.first = cut.last + 1
		}
		if sp.first <= sp.last {
			rest = append(rest, sp)
		}
	}
	return rest
}

func (s set) count() (n int64) {
	for _, sp := range s {
		n += sp.last - sp.first + 1
	}
	return n
}

func (s set) all() iter.Seq[int64] {
	return func(yield func(int64) bool) {
		for _, sp := range s {
			for n := sp.first; n <= sp.last; n++ {
				if !yield(n) {
					return
				}
			}
		}
	}
}

// MarshalText writes the distance from each end of a span to the next, as varints in base64. It is stored, and it travels.
func (s set) MarshalText() ([]byte, error) {
	var packed []byte
	var at int64
	for _, sp := range s {
		packed = binary.AppendUvarint(binary.AppendUvarint(packed, uint64(sp.first-at)), uint64(sp.last-sp.first))
		at = sp.last
	}
	return base64.RawStdEncoding.AppendEncode(nil, packed), nil
}

func (s *set) UnmarshalText(text []byte) error {
	packed, err := base64.RawStdEncoding.AppendDecode(nil, text)
	var at int64
	for *s = nil; err == nil && len(packed) > 0; {
		var ends [2]int64
		for i := range ends {
			step, size := binary.Uvarint(packed)
			if size <= 0 || step >= uint64(endOfNumbers-at) {
				return errors.New("a set of numbers is damaged")
			}
			at, packed = at+int64(step), packed[size:]
			ends[i] = at
		}
		*s = s.extend(span{ends[0], ends[1]})
	}
	return err
}
