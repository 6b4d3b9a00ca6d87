package heal

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// What cannot be healed becomes a poison entry. So it stays in status, raises an alert, and waits for an operator.

// hopelessAfter is how long a key waits for a message before an operator may free it.
const hopelessAfter = 5 * time.Minute

func describeLoss(publisher string, g gone) string {
	stamp := func(at int64) string { return time.UnixMicro(at).UTC().Format(time.RFC3339) }
	return fmt.Sprintf("the transport has lost messages: %d that service %s sent between %s and %s. They cannot be sent again, because %s. Repair their effects by hand",
		g.Numbers.count(), publisher, stamp(g.From), stamp(g.Until), envelope.Text(g.Why, 300))
}

// lose makes one entry for all the numbers.
func (b *book) lose(ctx context.Context, tx *sqldb.Tx, log int64, text string, numbers set) error {
	sub, found, err := tables.Subscriptions.Get(ctx, tx.Querier, b.Queue)
	if !found {
		return err
	}
	if text += ", and then discard this entry"; sub.Ordered {
		text += ", which lets the later messages of their keys run"
	}
	msg := message.NewMessage("lost-"+strconv.FormatInt(numbers[0].first, 36), nil)
	entry, err := tables.Poison.Insert(ctx, tx, tables.Entry{Service: sub.Service, Handler: sub.Handler, Topic: sub.Topic, Reason: tables.ReasonLost, Error: tx.Redact.Text(text)}, msg)
	if err != nil {
		return err
	}
	b.found(numbers) // an earlier entry may have them
	b.Losses = append(b.Losses, loss{entry, log, numbers})
	return tables.PoisonParts.Insert(ctx, tx, entry, msg, "")
}

// reviewLosses makes an entry for the messages that keys have awaited in vain. It forgets the
// entries that an operator has discarded, which frees their keys, and closes those whose messages have all come.
func (b *book) reviewLosses(ctx context.Context, tx *sqldb.Tx) error {
	for log, p := range b.Publishers {
		awaited := p.Awaited.minus(b.Had)
		for _, lost := range b.Losses {
			awaited = awaited.minus(lost.Numbers)
		}
		if len(awaited) == 0 || b.ago(p.LongestAt) < hopelessAfter || b.ago(b.StalledAt) < quiet {
			continue
		}
		text := fmt.Sprintf("messages wait for %d earlier ones of their keys, which %s does not deliver. Start it, or use `millrace resend`. If they are gone, repair their effects by hand",
			awaited.count(), cmp.Or(p.Service, "their publisher"))
		if err := b.lose(ctx, tx, log, text, awaited); err != nil {
			return err
		}
	}
	if len(b.Losses) == 0 {
		return nil
	}
	var entries sqldb.IDs
	for _, lost := range b.Losses {
		entries = append(entries, lost.Entry)
	}
	open, err := tables.Poison.StillOpen(ctx, tx.Querier, entries)
	var left []loss
	for _, lost := range b.Losses {
		switch {
		case err != nil:
		case !slices.Contains(open, lost.Entry):
			b.writeOff(lost.Log, lost.Numbers)
		case len(lost.Numbers) == 0:
			_, service, _ := tables.SplitQueue(b.Queue)
			var entry tables.Entry
			if entry, err = tables.Poison.Lock(ctx, tx, service, lost.Entry); err == nil && entry.State == tables.Open {
				err = tables.Poison.Resolve(ctx, tx.Querier, lost.Entry, tables.Replayed)
			}
		default:
			left = append(left, lost)
		}
	}
	b.Losses = left
	return err
}
