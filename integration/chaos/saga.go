//go:build unix

package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/saga"
)

// A plan says whether an order also starts a saga, and what that meets.
type plan int

const (
	noSaga plan = iota
	succeeds
	refused // by its last step
	hurried // it has a further step, whose deadline races the reply
)

// The saga's steps, in order.
const reserve, express, ship = "reserve", "express", "ship"

var sagaSteps = []string{reserve, express, ship}

// sagaHandlers counts the saga's own, its start, and two for each step.
var sagaHandlers = 2 + 2*len(sagaSteps)

func (s *shop) registerSaga() {
	sg := saga.New[order](s.router, "checkout")
	saga.Start(sg, s.checkouts, func(o order) string { return fmt.Sprint(o.ID) }, func(_ context.Context, in *saga.Instance[order], o order) error {
		if in.State = o; o.Saga != hurried {
			in.Skip(express)
		}
		return nil
	})
	for _, name := range sagaSteps {
		action := saga.NewAction(name, router.NewTopic[order](s.Service+"."+name), router.NewTopic[order](s.Service+".undo-"+name))
		deadline := time.Hour
		if name == express {
			deadline = shortLease / 2
		}
		saga.Step(sg, action, deadline, func(o order) order { return o })
		action.Handle(s.router, func(ctx context.Context, tx *sql.Tx, o *order) error {
			if err := s.exec(ctx, handlersTx(ctx, tx), "INSERT INTO steps VALUES ($1, $2, 1)", o.ID, name); err != nil || name != ship || o.Saga != refused {
				return err
			}
			return saga.Refuse("as planned") // after the write, which must be rolled back
		}, func(ctx context.Context, tx *sql.Tx, o order) error {
			return s.exec(ctx, handlersTx(ctx, tx), "INSERT INTO steps VALUES ($1, $2, -1)", o.ID, name)
		})
	}
	end := func(completed bool) func(context.Context, *saga.Instance[order]) error {
		return func(ctx context.Context, in *saga.Instance[order]) error {
			return s.exec(ctx, handlersTx(ctx, in.Tx), "INSERT INTO endings VALUES ($1, $2)", in.State.ID, completed)
		}
	}
	sg.OnCompleted(end(true))
	sg.OnUndone(end(false))
}

func (s *shop) startSaga(ctx context.Context, tx outbox.Tx, o order) error {
	if err := s.exec(ctx, tx, "INSERT INTO checkouts VALUES ($1, $2)", o.ID, int(o.Saga)); err != nil {
		return err
	}
	return s.checkouts.Publish(ctx, s.router, tx, o)
}

// A checkout is what the business tables say about one saga instance.
type checkout struct {
	plan plan
	// endings has an entry for each end, which is true if it completed.
	endings []bool
	// done and undone count by step.
	done, undone map[string]int
}

func readCheckouts(ctx context.Context, db *sql.DB) (map[int64]*checkout, error) {
	type row struct {
		order     int64
		step      string
		n         int
		completed bool
	}
	// Endings are read first: the steps of an instance that has ended are final.
	endings, err1 := rows(ctx, db, "SELECT order_id, completed FROM endings", func(r *row) []any { return []any{&r.order, &r.completed} })
	steps, err2 := rows(ctx, db, "SELECT order_id, step, n FROM steps", func(r *row) []any { return []any{&r.order, &r.step, &r.n} })
	plans, err3 := rows(ctx, db, "SELECT order_id, plan FROM checkouts", func(r *row) []any { return []any{&r.order, &r.n} })
	all := map[int64]*checkout{}
	of := func(r row) *checkout {
		if all[r.order] == nil {
			all[r.order] = &checkout{done: map[string]int{}, undone: map[string]int{}}
		}
		return all[r.order]
	}
	for _, r := range plans {
		of(r).plan = plan(r.n)
	}
	for _, r := range endings {
		of(r).endings = append(of(r).endings, r.completed)
	}
	for _, r := range steps {
		if r.n > 0 {
			of(r).done[r.step]++
		} else {
			of(r).undone[r.step]++
		}
	}
	return all, errors.Join(err1, err2, err3)
}

func (v *verdict) judgeSagas(checkouts map[int64]*checkout) {
	for id, c := range checkouts {
		v.Messages += 1 + 2*(len(c.done)+len(c.undone)) // its start, and a command and a reply for each step
		switch d := (delivery{"saga", id}); {
		case c.plan == noSaga:
			v.note(&v.RolledBack, d, "was rolled back")
		case len(c.endings) == 0:
			v.note(&v.Lost, d, "never ended")
		case len(c.endings) > 1:
			v.note(&v.Doubled, d, "ended again")
		case !c.isWhole():
			v.note(&v.HalfDone, d, fmt.Sprintf("has plan %d and completed is %t, but did %v and undid %v", c.plan, c.endings[0], c.done, c.undone))
		case c.endings[0]:
			v.Completed++
		default:
			v.Undone++
		}
	}
}

// isWhole reports whether the instance did each of its steps once, or undid exactly those that it did.
func (c *checkout) isWhole() bool {
	completed := c.endings[0]
	if completed && c.plan == refused || !completed && c.plan == succeeds {
		return false
	}
	for _, step := range sagaSteps {
		done, undone, most := c.done[step], c.undone[step], 1
		if step == express && c.plan != hurried || step == ship && c.plan == refused {
			most = 0
		}
		if done > most || completed && (done < most || undone > 0) || !completed && undone != done {
			return false
		}
	}
	return true
}
