package offsets

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAnAckFromBeforeARewindFinishesNoOtherMessage(t *testing.T) {
	var c Cursor
	kept, lost := c.Deliver(3), c.Deliver(5)
	assert.Equal(t, Set{3, []Span{{4, 5}}}, c.Set, "the gaps need no delivery")
	c.MoveTo(4)
	successor := c.Deliver(5)
	c.Ack(lost)
	c.Ack(kept)
	assert.EqualValues(t, 5, c.Offset)
	c.Ack(successor)
	assert.EqualValues(t, 6, c.Offset)
}
