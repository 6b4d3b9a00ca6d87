package sql

import (
	"context"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/sqldb"
)

// SendIn is Send in the test's own transaction.
func (b *Backend) SendIn(ctx context.Context, tx *sqldb.Tx, batch []backends.Outgoing) error {
	return b.fanOut(ctx, tx, batch, make([]error, len(batch)))
}
