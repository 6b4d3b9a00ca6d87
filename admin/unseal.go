package admin

import (
	"context"
	"fmt"

	"github.com/millrace-go/millrace/internal/seal"
)

// Unseal is [Admin.Detail] with the plaintext of the entry's sealed payloads, once the audit log has recorded who took it.
// The plaintext is masked like any payload. Only a router's Admin has keys. If a payload does not open, the error is [ErrRefused].
func (a *Admin) Unseal(ctx context.Context, id int64) (Detail, error) {
	e, err := a.unerased(ctx, id)
	if err != nil {
		return Detail{}, err
	}
	if e.Message.Payload, err = a.plaintext(ctx, e.Topic, e.Message.Payload); err == nil && e.Corrected != nil {
		*e.Corrected, err = a.plaintext(ctx, e.Topic, *e.Corrected)
	}
	if err != nil {
		return Detail{}, refuse("unseal entry %d: %w", id, err)
	}
	if err := a.auditRead(ctx, record{action: "unseal", target: fmt.Sprint("entry ", id)}, touched{Topic: e.Topic, ID: e.MessageID}); err != nil {
		return Detail{}, fmt.Errorf("record the unsealing in the audit log: %w", err)
	}
	a.showDetail(&e)
	return e, nil
}

func (a *Admin) plaintext(ctx context.Context, topic string, payload Text) (Text, error) {
	if !seal.IsSealed([]byte(payload)) {
		return payload, nil
	}
	plain, err := a.db.Sealer.Open(ctx, topic, []byte(payload))
	return Text(plain), err
}
