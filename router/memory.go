package router

import (
	"context"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// brokerMemory is a [backends.Memory].
type brokerMemory struct {
	db      *sqldb.DB
	service string
}

func (m brokerMemory) Load(ctx context.Context, subject string) (map[backends.Note]int64, error) {
	notes := map[backends.Note]int64{}
	return notes, m.db.ReadPrimary(ctx, func(ctx context.Context, s sqldb.Querier) error {
		rows, err := tables.Marks.BrokerNotes(ctx, s, m.service, subject)
		for _, row := range rows {
			notes[backends.Note{Broker: row.Broker, Name: row.Name}] = row.Value
		}
		return err
	})
}

func (m brokerMemory) Save(ctx context.Context, subject string, notes map[backends.Note]int64) error {
	var rows []tables.BrokerNote
	for note, value := range notes {
		rows = append(rows, tables.BrokerNote{Subject: subject, Name: note.Name, Broker: note.Broker, Value: value})
	}
	return m.db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error {
		return tables.Marks.SaveBrokerNotes(ctx, tx.Querier, m.service, rows)
	})
}

func (m brokerMemory) Forget(ctx context.Context, subject string) error {
	return m.db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error {
		rows, err := tables.Marks.BrokerNotes(ctx, tx.Querier, m.service, subject)
		if err != nil {
			return err
		}
		return tables.Marks.DeleteBrokerNotes(ctx, tx.Querier, m.service, rows)
	})
}
