//go:build unix

package main

import (
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

// This file is the service's bulk traffic. Readings are sealed and keyed, and are published and handled in batches.
// The judge checks them as it checks orders.

const meter = "meter"

func (s *shop) registerMeter() {
	s.readings.HandleBatch(s.router, meter, func(ctx context.Context, tx *sql.Tx, readings []order) error {
		values := make([]string, len(readings))
		for i, r := range readings {
			values[i] = fmt.Sprintf("('%s', %d)", meter, r.ID)
		}
		return s.exec(ctx, handlersTx(ctx, tx), "INSERT INTO effects (handler, order_id) VALUES "+strings.Join(values, ", "))
	}, s.options(s.readings, meter, []router.HandlerOption{router.Ordered()})...)
}

// placeReadings writes and publishes the readings of an account's orders after one Seq, up to another.
func (s *shop) placeReadings(ctx context.Context, tx outbox.Tx, account, after, upTo int) error {
	var values []string
	var messages []*message.Message
	for seq := after * s.Readings; seq < upTo*s.Readings; seq++ {
		r := order{ID: rand.Int64(), Account: account, Seq: seq}
		msg, err := s.readings.Message(r, outbox.ID(fmt.Sprint(r.ID)), outbox.Key(fmt.Sprint(account)))
		if err != nil {
			return err
		}
		values, messages = append(values, fmt.Sprintf("(%d, %d, %d, TRUE, FALSE, TRUE)", r.ID, account, seq)), append(messages, msg)
	}
	if len(messages) == 0 {
		return nil
	}
	if err := s.exec(ctx, tx, "INSERT INTO orders VALUES "+strings.Join(values, ", ")); err != nil {
		return err
	}
	return s.router.Outbox().Add(ctx, tx, s.readings.Name(), messages...)
}
