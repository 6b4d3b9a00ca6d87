package outbox_test

import (
	"log"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/outbox"
)

// It is not parallel, because it listens to the default logger.
func TestAnEmptyIDIsWarnedOfOnceForEachCaller(t *testing.T) {
	var logged strings.Builder
	defer log.SetOutput(log.Writer())
	log.SetOutput(&logged)
	outbox.ForgetEmptyIDs()
	for range 3 {
		require.NotEmpty(t, outbox.NewMessage(nil, outbox.ID("")).UUID)
		outbox.NewMessage(nil, outbox.ID(""))
		outbox.NewMessage(nil, outbox.ID("evt_1"))
	}
	require.Regexp(t, `^(.*WARN .*empty id.*options_test.go:\d+\n){2}$`, logged.String())
}
