package backendtest

import (
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func fanOut(f *fixture) {
	elsewhere := f.subscription("first")
	elsewhere.Service = unique("service")
	consumers := []*consumer{
		f.consume(f.backend, f.subscription("first")),
		f.consume(f.backend, f.subscription("second")),
		f.consume(f.backend, elsewhere),
	}
	messages := numbered("m", 10)
	f.send(messages...)
	for _, c := range consumers {
		assert.ElementsMatch(f, messages.IDs(), c.take(len(messages)))
	}
}

func declareCollects(f *fixture) {
	sub := f.subscription("handler")
	first := f.another()
	require.NoError(f, first.Declare(f.Context(), sub))
	require.NoError(f, first.Close())

	messages := numbered("m", 10)
	f.send(messages...)
	f.declare(sub) // declaring again changes nothing

	c := f.consume(f.another(), sub)
	assert.ElementsMatch(f, messages.IDs(), c.take(len(messages)))
	c.requireQuiet()
}

func namesDifferByCase(f *fixture) {
	lower, upper := f.consume(f.backend, f.subscription("billing")), f.consume(f.backend, f.subscription("Billing"))
	f.send(numbered("m", 1)...)
	assert.Equal(f, []string{"m0"}, lower.take(1))
	assert.Equal(f, []string{"m0"}, upper.take(1))
}
