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
	var ids, numbers [2]sqldb.Ints // of the holders, and of the followers
	var keyed sqldb.IDs
	for _, holder := range holders {
		for i, d := range withFollowers([]*Delivery{holder}) {
			if d.Number == 0 {
				d.Number = c.cfg.Log.Next(d.Topic, d.Message, d.lane != 0)
			}
			ids[min(i, 1)], numbers[min(i, 1)] = append(ids[min(i, 1)], d.ID), append(numbers[min(i, 1)], d.Number)
		}
		if holder.lane != 0 {
			keyed = append(keyed, holder.ID)
		}
	}
	if err := tables.Queue.Number(ctx, tx, ids[0], numbers[0], c.token, c.cfg.Lease); err != nil {
		return err
	}
	if err := tables.Queue.Number(ctx, tx, ids[1], numbers[1], tables.NeverLeased, 0); err != nil {
		return err
	}
	prevs, err := tables.History.Prevs(ctx, tx, c.cfg.History, keyed)
	for _, holder := range holders {
		prev := prevs[holder.ID]
		for _, d := range withFollowers([]*Delivery{holder}) {
			if c.cfg.Log.Label(d.Topic, d.Message, d.Number, d.Now, prev); heal.IsInLine(d.Number) {
				prev = tables.Prev{Number: d.Number}
			}
		}
	}
	return err
}

// writeReceipts is the last step of a transaction that has moved rows to the history, because the senders share its rows.
func (c *Consumer) writeReceipts(ctx context.Context, tx *sqldb.Tx, gone []*Delivery) error {
	var sent []tables.Sending
	for _, d := range gone {
		if d.Number != 0 {
			sent = append(sent, tables.Sending{Topic: d.Topic, Number: d.Number, Began: d.Now})
		}
	}
	return tables.Receipts.Add(ctx, tx, c.cfg.History, sent)
}
