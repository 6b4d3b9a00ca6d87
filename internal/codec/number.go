package codec

import (
	"bytes"
	"strconv"
	"strings"
)

// parseFloat reports false if the nearest float is another number than the one that is written.
// So 0.1 is taken, because its float is written as 0.1 again, but 9007199254740993 is not.
func parseFloat(raw []byte, bits int) (float64, bool) {
	f, err := strconv.ParseFloat(string(raw), bits)
	if err != nil {
		return 0, false
	}
	safeDigits := 15
	if bits == 32 {
		safeDigits = 6
	}
	if len(raw) <= safeDigits && f != 0 && !bytes.ContainsAny(raw, "eE") {
		return f, true
	}
	if bytes.Equal(raw, strconv.AppendFloat(make([]byte, 0, 32), f, 'f', -1, bits)) { // the usual form, which needs no memory
		return f, true
	}
	want := digits(string(raw))
	switch {
	case want == digits(strconv.FormatFloat(f, 'e', -1, bits)):
		return f, true
	case f == 0 || len(want) > 800: // no float has more digits
		return f, false
	case !bytes.ContainsAny(raw, ".eE"):
		return f, string(raw) == strconv.FormatFloat(f, 'f', 0, bits)
	}
	return f, want == digits(strconv.FormatFloat(f, 'e', len(want)-1, bits)) // some producers write 0.1 as 0.10000000000000001
}

// digits returns a number's significant digits.
func digits(number string) string {
	if i := strings.IndexAny(number, "eE"); i >= 0 {
		number = number[:i]
	}
	return strings.Trim(strings.Replace(number, ".", "", 1), "-0")
}

func roundedError(into any) *Error {
	return failf("is a number that %v would round: use an integer type, json.Number or a decimal type", into)
}
