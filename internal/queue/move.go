package queue

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// A Mover does the work of rows inside the transaction that claims them, so that they need no lease.
// It gets lists of rows that must keep their order, and returns how many rows at the start of each list it has done.
type Mover func(ctx context.Context, tx *sqldb.Tx, lists [][]*Delivery) (done []int, err error)

var errMove = errors.New("move rows")

// move gives the mover the rows that were never claimed, and finishes those that it has done. It returns the holders that are left.
func (c *Consumer) move(ctx context.Context, tx *sqldb.Tx, taken []*Delivery) (moved, left []*Delivery, err error) {
	var lists [][]*Delivery
	for _, d := range taken {
		if d.First {
			lists = append(lists, append([]*Delivery{d}, d.followers...))
		}
		d.followers = nil
	}
	if len(lists) == 0 {
		return nil, taken, nil
	}
	done, err := c.cfg.Move(ctx, tx, lists)
	if err != nil {
		return nil, nil, fmt.Errorf("%w: %w", errMove, err)
	}
	for i, list := range lists {
		moved = append(moved, list[:done[i]]...)
	}
	for _, d := range moved {
		d.settled.Store(true)
	}
	if err := c.remove(ctx, tx, nil, moved); err != nil {
		return nil, nil, fmt.Errorf("%w: %w", errMove, err)
	}
	left = slices.DeleteFunc(taken, func(d *Delivery) bool { return d.settled.Load() })
	return moved, left, c.passOn(ctx, tx, moved)
}
