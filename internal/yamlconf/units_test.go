package yamlconf

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestDurations(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"90s": 90 * time.Second, "30d": 720 * time.Hour, "1.5d": 36 * time.Hour, "1d 2h": 26 * time.Hour,
		"250 ms": 250 * time.Millisecond, "0s": 0, "-1d1h": -25 * time.Hour, "106751d23h47m16.854775807s": math.MaxInt64,
	} {
		for _, text := range []string{text, FormatDuration(want)} {
			got, err := ParseDuration(text)
			assert.NoError(t, err, text)
			assert.Equal(t, want, got, text)
		}
	}
	for want, texts := range map[string][]string{
		"has no unit":        {"30", "0", "1.5", "1e3"},
		"must be a duration": {"", "d", "1m30", "1,5s", "1M", "2 weeks", "01:30", "1h1d"},
		"is too long":        {"106752d", "106751d24h", "9999999999h"},
	} {
		for _, text := range texts {
			_, err := ParseDuration(text)
			assert.ErrorContains(t, err, want, text)
		}
	}
}

func TestSizes(t *testing.T) {
	for text, want := range map[string]int{"1001": 1001, "7 B": 7, "4MiB": 4 << 20, "512kb": 512_000, "1.5 GiB": 3 << 29, "0": 0} {
		for _, text := range []string{text, FormatSize(want)} {
			got, err := ParseSize(text)
			assert.NoError(t, err, text)
			assert.Equal(t, want, got, text)
		}
	}
	for _, text := range []string{"", "4M", "1,5MB", "4.000", "-1", "MiB"} {
		_, err := ParseSize(text)
		assert.ErrorContains(t, err, "must be a size", text)
	}
	_, err := ParseSize("9999999999GiB")
	assert.ErrorContains(t, err, "is too large")
}
