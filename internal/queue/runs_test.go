package queue

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAShortRunAllocatesNothing(t *testing.T) {
	c := &Consumer{runs: runs{all: map[*Delivery]struct{}{}}}
	d := &Delivery{consumer: c, handler: &Handler{}}
	assert.Zero(t, testing.AllocsPerRun(1000, func() {
		d.beginRun()
		d.Progress(1, 2, "half")
		_, _ = d.Cancelled(), d.Skipped()
		d.endRun()
	}), "a goroutine or a timer would allocate too")
	assert.Empty(t, c.runs.list())
}
