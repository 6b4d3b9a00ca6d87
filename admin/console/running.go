package console

import (
	"errors"
	"fmt"

	"github.com/millrace-go/millrace/admin"
)

const doCancelRun = "cancel-run"

// cancelRun says what came of the cancel, which is not always what was asked for.
func (v *visit) cancelRun(do action) (page, error) {
	handler, id := v.get("handler"), v.get("id")
	o, err := v.admin.As(v.operator).CancelRun(v.ctx, handler, id)
	result := notice{Tone: "good", Text: fmt.Sprintf("Cancelled message %s at %s.", id, handler)}
	switch {
	case errors.Is(err, admin.ErrRefused):
		result = notice{Tone: "warn", Text: "Not cancelled: " + err.Error() + "."}
	case err != nil:
		return page{}, err
	case o.State != admin.Cancelled:
		result = notice{Tone: "warn", Text: fmt.Sprintf("Message %s at %s: %s.", id, handler, o.Note)}
	}
	return v.announce(v.back(do.back), result)
}
