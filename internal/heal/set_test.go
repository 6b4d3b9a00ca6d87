package heal

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/envelope"
)

func TestSetsAgreeWithMaps(t *testing.T) {
	t.Parallel()
	dice := rand.New(rand.NewPCG(1, 2))
	some := func() (set, map[int64]bool) {
		in := map[int64]bool{}
		for range dice.IntN(40) {
			in[endOfNumbers-1-dice.Int64N(50)] = true
		}
		return setOf(slices.Collect(maps.Keys(in))...), in
	}
	for range 2000 {
		a, inA := some()
		b, inB := some()
		var sum, rest []int64
		for n := int64(endOfNumbers - 51); n < endOfNumbers; n++ {
			require.Equal(t, inA[n], a.has(n))
			if inA[n] || inB[n] {
				sum = append(sum, n)
			}
			if inA[n] && !inB[n] {
				rest = append(rest, n)
			}
		}
		require.True(t, slices.Equal(setOf(sum...), a.plus(b)), "%v plus %v", a, b)
		require.Equal(t, rest, slices.Collect(a.minus(b).all()))
		require.EqualValues(t, len(inA), a.count())

		text, err := a.MarshalText()
		require.NoError(t, err)
		var read set
		require.NoError(t, read.UnmarshalText(text))
		require.Equal(t, a, read)
	}
}

func TestADamagedSetIsRefused(t *testing.T) {
	t.Parallel()
	for _, text := range []string{"!", "AQ", "gA", "/////////////wEA", "AYCAgICAgICAQA"} {
		require.Error(t, new(set).UnmarshalText([]byte(text)), text)
	}
}

func TestTheLabelIsAWireFormat(t *testing.T) {
	t.Parallel()
	msg := message.NewMessage("id", nil)
	for text, label := range map[string]Label{
		"1.2.z.10":       {log: 1, address: 2, number: 35, at: 36},
		"1.2.z.10.y":     {log: 1, address: 2, number: 35, at: 36, prev: 34},
		"1.2.z.10.0.0.1": {log: 1, address: 2, number: 35, at: 36, resent: 1},
	} {
		label.put(msg)
		require.Equal(t, text, msg.Metadata[envelope.Number])
		require.Equal(t, label, Peel(msg))
	}
	msg.Metadata[envelope.Number] = "1.2.z.10.0.0.0.later"
	require.EqualValues(t, 35, Peel(msg).number, "a later release may add fields")
	for _, text := range []string{"", ".", "1", "1.2.-3", "1.2.z.10.z", "1.2." + strings.Repeat("z", 13), "1.2.\x00"} {
		msg.Metadata[envelope.Number] = text
		require.Zero(t, Peel(msg), text)
		require.Empty(t, msg.Metadata)
	}
}
