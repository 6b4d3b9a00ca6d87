package codec

import (
	"bytes"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// A scanner steps through JSON that is known to be valid, so it checks no syntax.
type scanner struct {
	data []byte
	pos  int
}

// peek moves to the next value, key or closing bracket, and returns its first byte.
func (s *scanner) peek() byte {
	for {
		if c := s.data[s.pos]; c > ' ' && c != ',' && c != ':' {
			return c
		}
		s.pos++
	}
}

// more reports whether the open object or array goes on. If not, it moves past the end.
func (s *scanner) more() bool {
	if c := s.peek(); c != '}' && c != ']' {
		return true
	}
	s.pos++
	return false
}

// raw moves past the next value or key, and returns it as it is written.
func (s *scanner) raw() []byte {
	first, start := s.peek(), s.pos
	switch first {
	case '"':
		s.skipString()
	case '{', '[':
		s.pos++
		for depth := 1; depth > 0; {
			switch s.data[s.pos] {
			case '"':
				s.skipString()
				continue
			case '{', '[':
				depth++
			case '}', ']':
				depth--
			}
			s.pos++
		}
	default:
		for s.pos < len(s.data) && !endsLiteral(s.data[s.pos]) {
			s.pos++
		}
	}
	return s.data[start:s.pos:s.pos]
}

func endsLiteral(c byte) bool { return c <= ' ' || c == ',' || c == '}' || c == ']' }

func (s *scanner) skipString() {
	i := s.pos + 1
	for ; s.data[i] != '"'; i++ {
		if s.data[i] == '\\' {
			i++
		}
	}
	s.pos = i + 1
}

// unquote returns the text of a JSON string, which may share its bytes.
// It refuses half of a surrogate pair, for which package json would put in U+FFFD.
func unquote(raw []byte) ([]byte, *Error) {
	rest := raw[1 : len(raw)-1]
	var text []byte
	for {
		i := bytes.IndexByte(rest, '\\')
		switch {
		case i < 0 && text == nil:
			return rest, nil
		case i < 0:
			return append(text, rest...), nil
		case text == nil:
			text = make([]byte, 0, len(rest))
		}
		text, rest = append(text, rest[:i]...), rest[i:]
		if rest[1] != 'u' {
			text, rest = append(text, "\"\\/\b\f\n\r\t"[bytes.IndexByte([]byte(`"\/bfnrt`), rest[1])]), rest[2:]
			continue
		}
		r := escapedRune(rest)
		if rest = rest[6:]; utf16.IsSurrogate(r) {
			if r = utf16.DecodeRune(r, escapedRune(rest)); r == utf8.RuneError {
				return nil, failf("has half of a surrogate pair, which is no character: the producer must not cut a string within one")
			}
			rest = rest[6:]
		}
		text = utf8.AppendRune(text, r)
	}
}

// escapedRune returns the value of the \u escape at the start, or 0 if there is none.
func escapedRune(s []byte) rune {
	if !bytes.HasPrefix(s, []byte(`\u`)) {
		return 0
	}
	r, _ := strconv.ParseUint(string(s[2:6]), 16, 16)
	return rune(r)
}
