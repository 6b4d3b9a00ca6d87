package main

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"math/rand/v2"
	"os"
	"os/exec"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river"

	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/pgxrouter"
)

// publisherVariable is in the environment of the second process, which is this program again.
const publisherVariable = "MILLRACE_BENCH_PUBLISHER"

// The gaps between messages are random, so that they are not in step with a poll, and far longer than River's cooldown.
const shortestGap, longestGap = 50 * time.Millisecond, 150 * time.Millisecond

// publishFunc commits an order with one message, and returns the time just before the commit.
type publishFunc func(id string) time.Time

// wakers has the two ends of each system. The handler notes each message as its first step, and then inserts the effect.
var wakers = map[string]struct {
	startHandler func(*lab, *calls)
	publisher    func(*lab) publishFunc
}{
	"pgx":    {startPgxHandler, pgxPublisher},
	"sql":    {sqlHandler(), sqlPublisher()},
	"notify": {sqlHandler(pgxrouter.Notify()), sqlPublisher(pgxrouter.Notify())},
	"river":  {startRiverHandler, riverPublisher},
}

// assignment is what the second process must publish. It answers with the time of each commit.
type assignment struct {
	System, DSN, Name string
	Messages          int
}

// wake measures the milliseconds from a commit in a second process to the handler in this one.
func wake(system string, n int) trial {
	return func(l *lab) result {
		handled := newCalls(n)
		wakers[system].startHandler(l, handled)

		publisher := exec.Command(must(os.Executable()))
		publisher.Env, publisher.Stderr = append(os.Environ(), publisherVariable+"=1"), os.Stderr
		publisher.Stdin = bytes.NewReader(must(json.Marshal(assignment{system, l.dsn, l.name, n})))
		var committed map[string]time.Time
		check(json.Unmarshal(must(publisher.Output()), &committed))

		follow(n, 20*time.Millisecond, func() int { return l.count("SELECT COUNT(*) FROM effects") })
		return result{Value: quantile(handled.millisSince(committed), 0.5), Faults: l.lostOrDoubled(n), Of: n}
	}
}

// runPublisher is all that the second process does.
func runPublisher() {
	var a assignment
	check(json.NewDecoder(os.Stdin).Decode(&a))
	l := &lab{driver: "postgres", dsn: a.DSN, name: a.Name, db: must(sql.Open("pgx", a.DSN))}
	defer l.close()
	publish, committed := wakers[a.System].publisher(l), map[string]time.Time{}
	for range a.Messages {
		id := watermill.NewULID()
		committed[id] = publish(id)
		time.Sleep(shortestGap + rand.N(longestGap-shortestGap))
	}
	check(json.NewEncoder(os.Stdout).Encode(committed))
}

func startPgxHandler(l *lab, handled *calls) {
	s := l.pgxService(l.pgxPool())
	s.handleOnPgx(handled.note)
	s.start()
}

func pgxPublisher(l *lab) publishFunc {
	pool := l.pgxPool()
	s := l.pgxService(pool)
	return func(id string) time.Time {
		return commitOrder(pool, func(tx pgx.Tx) { check(s.topic.Publish(ctx, s.Router, pgxrouter.Tx(tx), payload, outbox.ID(id))) })
	}
}

func (l *lab) serviceWith(opts []router.Option) service {
	return l.serviceOf(must(router.New(ctx, l.config("sql", 0), l.db, append(opts, warningsOnly)...)))
}

func sqlHandler(opts ...router.Option) func(*lab, *calls) {
	return func(l *lab, handled *calls) {
		s := l.serviceWith(opts)
		s.handle(func(l *lab, tx *sql.Tx, id string) error {
			handled.note(id)
			return l.insertEffect(tx, id)
		})
		s.start()
	}
}

func sqlPublisher(opts ...router.Option) func(*lab) publishFunc {
	return func(l *lab) publishFunc {
		s := l.serviceWith(opts)
		return func(id string) (at time.Time) {
			l.transact(func(tx *sql.Tx) error {
				check(l.insertOrder(tx))
				check(s.topic.Publish(ctx, s.Router, tx, payload, outbox.ID(id)))
				at = time.Now()
				return nil
			})
			return at
		}
	}
}

func startRiverHandler(l *lab, handled *calls) {
	s := l.river(10, func(ctx context.Context, s riverService, j *river.Job[job]) error {
		handled.note(j.Args.ID)
		return riverEffect(ctx, s, j)
	})
	check(s.client.Start(ctx))
}

func riverPublisher(l *lab) publishFunc {
	s := l.river(1, riverEffect) // never started, so it only inserts
	return func(id string) time.Time {
		return commitOrder(s.pool, func(tx pgx.Tx) { must(s.client.InsertTx(ctx, tx, newJob(id), nil)) })
	}
}
