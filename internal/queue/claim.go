package queue

import (
	"context"
	"database/sql"
	"slices"
	"time"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/sqldb"
)

// maxWindow bounds how many rows one claim parks.
const maxWindow = 4000

// claim leases due rows in one short transaction. A stop does not cut it short: rows leased
// by a commit whose answer was never read would wait out their lease.
func (c *Consumer) claim(room room) ([]*Delivery, error) {
	var (
		taken        []*Delivery
		parked       int
		more, capped bool
		look         = room.rows + c.window
	)
	err := c.db.Tx(c.ctx, func(ctx context.Context, tx *sqldb.Tx) error {
		candidates, err := c.candidates(ctx, tx, look)
		if err != nil {
			return err
		}
		more = len(candidates) == look
		candidates = slices.DeleteFunc(candidates, c.holds) // ours, and late with its renewal
		if c.cfg.Ordered {
			if candidates, parked, err = takeTurns(ctx, tx, c.cfg.Queue, candidates); err != nil {
				return err
			}
		}
		taken = fit(candidates, room)
		if capped = len(taken) < len(candidates); len(taken) == 0 {
			return nil
		}
		if err := load(ctx, tx.Session, taken); err != nil {
			return err
		}
		if expired := slices.DeleteFunc(slices.Clone(taken), func(d *Delivery) bool { return !d.expired }); len(expired) > 0 {
			if err := tx.Do(ctx, sqldb.Q(tx.Update(Rows, "expiries = expiries + 1, reason = NULLIF(reason, $2)"), idsOf(expired), ReasonOverdue)); err != nil {
				return err
			}
		}
		return tx.Do(ctx, sqldb.Q(tx.Update(Rows, "lease = $2, due_at = {now} + $3"), idsOf(taken), c.token, c.cfg.Lease.Microseconds()))
	})
	if err != nil {
		return nil, err
	}

	// Look further while rows are in the way, to get past a long lane in few claims.
	if c.window = 0; more && !capped && len(taken) < room.rows {
		c.window = min(maxWindow, 2*(look-len(taken)))
	}
	if capped || more && len(taken)+parked > 0 {
		c.wake()
	}

	c.hold(taken...)
	return taken, nil
}

// hold starts to keep the leases of rows alive.
func (c *Consumer) hold(deliveries ...*Delivery) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, d := range deliveries {
		d.claimed = time.Now()
		d.lease, d.lose = context.WithCancel(context.Background())
		d.hasRow.Store(true)
		if c.held[d.ID] = d; !d.aside {
			c.rows, c.bytes, d.counted = c.rows+1, c.bytes+d.size, true
		}
	}
}

func (c *Consumer) holds(d *Delivery) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.held[d.ID] != nil
}

// candidates locks due rows, and reads only what choosing among them needs.
func (c *Consumer) candidates(ctx context.Context, tx *sqldb.Tx, limit int) ([]*Delivery, error) {
	var found []*Delivery
	q := sqldb.Q("SELECT id, COALESCE(lane, 0), size, lease, expiries, crashes, ready_at, {now} FROM millrace_queue"+tx.Index("millrace_queue_due")+
		" WHERE queue = $1 AND due_at <= {now} ORDER BY due_at, "+tx.Pick("id", "id + 0", "id")+" LIMIT $2 {trylock}", c.cfg.Queue, limit)
	err := tx.Each(ctx, q, func(rows *sql.Rows) error {
		d := &Delivery{consumer: c}
		var lease, expiries, ready, now int64
		err := rows.Scan(&d.ID, &d.lane, &d.size, &lease, &expiries, &d.crashes, &ready, &now)
		d.First, d.Now, d.Waited = lease == 0, time.UnixMicro(now), time.Duration(now-ready)*time.Microsecond
		if d.expired = lease > 0; d.expired {
			expiries++
		}
		d.suspect = expiries >= suspectAfterExpiries || d.crashes > 0
		if !c.cfg.Ordered {
			d.lane = 0
		}
		found = append(found, d)
		return err
	})
	return found, err
}

// fit takes rows while there is room. The last one may pass the bound in bytes, or a large row would starve.
func fit(candidates []*Delivery, room room) []*Delivery {
	n := 0
	for ; n < min(len(candidates), room.rows) && room.bytes > 0; n++ {
		room.bytes -= candidates[n].size
	}
	return candidates[:n]
}

func load(ctx context.Context, tx sqldb.Session, deliveries []*Delivery) error {
	byID := make(map[int64]*Delivery, len(deliveries))
	for _, d := range deliveries {
		byID[d.ID] = d
	}
	q := sqldb.Q(tx.Select(Rows, "r.id, r.topic, r.attempts, r.last_wait, r.msg_id, r.metadata, r.payload"), idsOf(deliveries))
	return tx.Each(ctx, q, func(rows *sql.Rows) error {
		var (
			id                        int64
			topic                     string
			attempts, payload         []byte
			lastWait, msgID, metadata sql.RawBytes
		)
		if err := rows.Scan(&id, &topic, &attempts, &lastWait, &msgID, &metadata, &payload); err != nil {
			return err
		}
		d := byID[id]
		d.Topic, d.Attempts, d.Message = topic, attempts, envelope.Decode(msgID, metadata, payload)
		d.LastWait = DecodeWait(lastWait)
		return nil
	})
}
