package queue

import (
	"context"

	"github.com/millrace-go/millrace/internal/heal"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// This file numbers the rows of an outbox, so that subscribers can tell what they miss. See package heal.

// leaseNumbered leases holders, numbers them and their followers, and labels the messages.
func (c *Consumer) leaseNumbered(ctx context.Context, tx *sqldb.Tx, holders []*Delivery) error {
	var keyed sqldb.IDs
	for _, holder := range holders {
		inLine := false
		for _, d := range withFollowers([]*Delivery{holder}) {
			if d.Number == 0 {
				d.Number = c.cfg.Log.Next(d.Topic, d.Message, d.lane != 0)
			}
			inLine = inLine || heal.IsInLine(d.Number)
		}
		if holder.lane != 0 && inLine {
			keyed = append(keyed, holder.ID)
		}
	}
	prevs, err := tables.History.Prevs(ctx, tx, c.cfg.History, keyed)
	if err != nil {
		return err
	}
	var leased, following []tables.Numbering
	for _, holder := range holders {
		prev, list := prevs[holder.ID], &leased
		for _, d := range withFollowers([]*Delivery{holder}) {
			c.cfg.Log.Label(d.Topic, d.Message, d.Number, d.Now, prev)
			*list = append(*list, tables.Numbering{ID: d.ID, Number: d.Number, Prev: prev.Number})
			list = &following
			if heal.IsInLine(d.Number) {
				prev = tables.Prev{Number: d.Number}
			}
		}
	}
	if err := tables.Queue.Number(ctx, tx, leased, c.token, c.cfg.Lease); err != nil {
		return err
	}
	return tables.Queue.Number(ctx, tx, following, tables.NeverLeased, 0)
}

// writeReceipts is the last step of a transaction that has moved rows to the history, because the senders share its rows.
func (c *Consumer) writeReceipts(ctx context.Context, tx *sqldb.Tx, gone []*Delivery) error {
	var sent []tables.Sending
	for _, d := range gone {
		if c.cfg.Log != nil {
			sent = append(sent, c.cfg.Log.Sending(d.Topic, d.Number, d.Now))
		}
	}
	return tables.Receipts.Add(ctx, tx, c.cfg.History, sent)
}
