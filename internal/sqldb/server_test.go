package sqldb

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestHandlerConnectionsSuitThePoolAndTheServer(t *testing.T) {
	for _, c := range []struct{ configured, pool, server, want int }{
		{0, 0, 100, 25}, {0, 40, 100, 25}, {0, 40, 1000, 30}, {0, 10, 151, 8}, {0, 2, 100, 1}, {0, 1, 100, 1}, {0, 0, 3, 1}, {60, 0, 100, 60}, {1, 1, 100, 1},
	} {
		got, err := handlerConnections(c.configured, c.pool, c.server)
		require.NoError(t, err)
		assert.Equal(t, c.want, got, "%+v", c)
	}
}
