package main

import (
	"database/sql"
	"errors"
	"time"

	"github.com/ThreeDotsLabs/watermill"

	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

// hotKey starts from an outbox full of one key, so its time includes forwarding.
func hotKey(transport string, n int, opts ...router.HandlerOption) trial {
	opts = append(opts, router.Ordered())
	return func(l *lab) result {
		subscriber := l.service(transport, 0)
		subscriber.handle(insertWork, opts...)
		subscriber.start()()

		s := l.service(transport, 0)
		s.handle(insertWork, opts...)
		published := s.fill(n, payload, outbox.Key("hot"))
		start := startWatch()
		stop := s.start()
		r := s.awaitEffects(start, n)
		stop() // so that a late copy is counted too
		r.Faults = l.lostOrDoubled(n) + l.overtaken(published)
		return r
	}
}

// overtaken counts the effects that were written directly after the effect of a later message.
func (l *lab) overtaken(published []string) (n int) {
	place := make(map[string]int, len(published))
	for i, id := range published {
		place[id] = i
	}
	rows := must(l.db.Query("SELECT id FROM effects ORDER BY n"))
	defer rows.Close()
	for last := 0; rows.Next(); {
		var id string
		check(rows.Scan(&id))
		if place[id] < last {
			n++
		}
		last = place[id]
	}
	check(rows.Err())
	return n
}

// bareLoop commits the handler's insert, one transaction at a time.
func bareLoop(n int) trial {
	return func(l *lab) result {
		start := startWatch()
		for range n {
			l.transact(func(tx *sql.Tx) error { return l.insertEffect(tx, watermill.NewULID()) })
		}
		return result{Value: float64(n) / time.Since(start.Time).Seconds()}
	}
}

// besideOpenTransaction measures while PostgreSQL can remove no dead row, as during a long report or a dump.
func besideOpenTransaction(measure trial) trial {
	return func(l *lab) result {
		tx := must(l.db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead}))
		defer tx.Rollback()
		var pid int
		check(tx.QueryRow("SELECT pg_backend_pid(), pg_current_xact_id()::text").Scan(&pid, new(string)))
		r := measure(l)

		var held bool
		check(l.db.QueryRow("SELECT EXISTS (SELECT 1 FROM pg_stat_activity WHERE pid = $1 AND backend_xid IS NOT NULL AND backend_xmin IS NOT NULL)", pid).Scan(&held))
		if !held {
			check(errors.New("the open transaction did not hold back the xmin horizon until the end of the run"))
		}
		return r
	}
}
