package queue_test

import (
	"database/sql"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/poison"
)

// Promise: Order per key, on request.
func TestQueueAgreesWithModel(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		followed := 0
		rapid.Check(t, func(rt *rapid.T) {
			service := testenv.Name(t, "service")
			dead, err := poison.New(in.Store, service)
			require.NoError(rt, err)
			m := &machine{in: in, dead: dead, name: tables.HandlerQueue(service, "h"), model: model{turn: map[string]*modelRow{}}, open: map[*modelRow]*sql.Tx{}}
			defer m.rollBack()
			for i := range m.consumers {
				series := i == 0 || rapid.Bool().Draw(rt, "series") // during a deploy, one of them has none
				m.consumers[i] = queue.NewConsumer(in.DB, queue.Config{Queue: m.name, Ordered: true, Series: series, Lease: lease})
				m.consumers[i].SetSeriesTime(time.Hour)
				m.consumers[i].StopPolling()
				m.consumers[i].SetOldSnapshot(in.Driver == "postgres")
				defer m.consumers[i].Close()
			}
			rt.Repeat(rapid.StateMachineActions(m))
			followed += m.followed
		})
		require.Greater(t, followed, 10, "too few followers ran to say anything about series")
	})
}

// machine does each of its exported methods to both the queue and the model. The clock moves in
// whole hours and things fall due on the half hour, so the time that a run takes does not matter.
type machine struct {
	model
	in        *teststore.Instance
	dead      *poison.Store
	name      string
	consumers [2]*queue.Consumer

	inserted, followed  int
	uncommitted, buried []*modelRow
	open                map[*modelRow]*sql.Tx // on PostgreSQL, the transactions of the uncommitted rows
	held                []held                // some of these leases have been lost
}

type held struct {
	*queue.Delivery
	row   *modelRow
	owner int
	// In a series, the rows before this one are done but not removed yet, and the first of them has the lease.
	done, followers []*modelRow
}

func (h held) leased() *modelRow { return slices.Concat(h.done, []*modelRow{h.row})[0] }

func pop[T any](t *rapid.T, from *[]T) T {
	if len(*from) == 0 {
		t.Skip("nothing to pick")
	}
	i := rapid.IntRange(0, len(*from)-1).Draw(t, "pick")
	picked := (*from)[i]
	*from = slices.Delete(*from, i, i+1)
	return picked
}

func someDelay(t *rapid.T) time.Duration {
	return time.Duration(rapid.IntRange(0, 2).Draw(t, "hours"))*time.Hour + 30*time.Minute
}

func (m *machine) Insert(t *rapid.T) {
	for _, key := range rapid.SliceOfN(rapid.SampledFrom([]string{"a", "a", "b", ""}), 1, 6).Draw(t, "keys") {
		m.insert(t, key, rapid.IntRange(0, 3).Draw(t, "unusual") == 3)
	}
}

func (m *machine) insert(t *rapid.T, key string, unusual bool) {
	m.inserted++
	r := &modelRow{id: strconv.Itoa(m.inserted), key: key}
	row := tables.NewRow(m.name, "topic", job(r.id, key).Message)
	if unusual && key == "" {
		row.After = someDelay(t)
		r.due = m.now + row.After
	} else if unusual && len(m.open) < 3 { // it takes its id now, and is seen later
		r.unseen, m.uncommitted = true, append(m.uncommitted, r)
	}
	switch m.rows = append(m.rows, r); {
	case !r.unseen:
		m.in.Enqueue(row)
	case m.in.Driver == "postgres": // there the search of a lane depends on which transactions are open
		m.open[r] = m.in.Begin()
		require.NoError(t, m.in.DB.On(m.open[r]).Do(t.Context(), tables.Queue.OrderedInsertQuery(m.in.DB.DB, row)))
	default:
		row.Queue, row.Lane = m.name+"/late", 0
		m.in.Enqueue(row)
	}
}

// PassALateRow lets a key become free a few times before a row of it commits. Each time may raise the bound on its ids.
func (m *machine) PassALateRow(t *rapid.T) {
	key := rapid.SampledFrom([]string{"a", "b"}).Draw(t, "key")
	m.insert(t, key, true)
	for range 2 {
		m.insert(t, key, false)
		m.work(t)
	}
	if len(m.uncommitted) > 0 {
		m.CommitLate(t)
	}
}

func (m *machine) rollBack() {
	for _, tx := range m.open {
		_ = tx.Rollback()
	}
}

// OldSnapshot changes how a consumer searches, and what it leaves of a free key. Neither may change what it claims.
func (m *machine) OldSnapshot(t *rapid.T) {
	c := m.consumers[rapid.IntRange(0, 1).Draw(t, "consumer")]
	switch n := rapid.IntRange(0, 5).Draw(t, "change"); n {
	case 0:
		require.NoError(t, tables.Holders.Expire(t.Context(), m.in.DB.DB, "", 0))
	default:
		c.SetOldSnapshot(n > 1 && m.in.Driver == "postgres")
	}
}

func (m *machine) CommitLate(t *rapid.T) {
	r := pop(t, &m.uncommitted)
	if tx := m.open[r]; tx != nil {
		require.NoError(t, tx.Commit())
		delete(m.open, r)
	} else {
		m.in.Stored().Queued().InQueue(m.name+"/late").WithID(r.id).MoveTo(m.name, "topic", r.key)
	}
	r.unseen = false
}

func (m *machine) Claim(t *rapid.T) {
	owner := rapid.IntRange(1, 2).Draw(t, "consumer")
	drain, sweep := m.consumers[owner-1].DrainRecent, rapid.Bool().Draw(t, "sweep")
	if sweep {
		drain = m.consumers[owner-1].Drain
	}
	got, err := drain(rapid.IntRange(1, 5).Draw(t, "room"))
	require.NoError(t, err)
	for _, key := range []string{"a", "b"} { // with no sweep, a claim may miss any row, but what it takes must have its turn
		if !sweep && m.in.Stored().KeysInUse().InLane(m.name, "topic", key).Count() > 0 {
			m.seat(key)
		}
	}
	want := m.claim(owner, func(r *modelRow) bool {
		return !sweep && !slices.Contains(teststore.IDs(got), r.id) || slices.ContainsFunc(m.held, func(h held) bool { return h.leased() == r && h.owner == owner })
	})
	require.Len(t, teststore.IDs(got), len(want))
	for _, r := range want {
		i := slices.Index(teststore.IDs(got), r.id)
		require.GreaterOrEqual(t, i, 0, "%s is not among %v", r.id, teststore.IDs(got))
		followers, behind := teststore.IDs(got[i].Followers()), m.behind(r)
		require.LessOrEqual(t, len(followers), len(behind), "%s is followed by %v", r.id, followers)
		for place, id := range followers {
			require.Equal(t, behind[place].id, id)
		}
		m.held = append(m.held, held{Delivery: got[i], row: r, owner: owner, followers: behind[:len(followers)]})
	}
}

// settle does actual to any delivery, and modelled only if its lease still stands.
func (m *machine) settle(t *rapid.T, actual func(*queue.Consumer, *queue.Delivery) error, modelled func(*modelRow)) {
	h := pop(t, &m.held)
	require.NoError(t, actual(m.consumers[h.owner-1], h.Delivery))
	m.endSeries(t, h, modelled)
}

func (m *machine) endSeries(t *rapid.T, h held, modelled func(*modelRow)) {
	require.Nil(t, h.Next())
	if m.storeProgress(h) {
		h.row.owner = 0
		modelled(h.row)
	}
}

// storeProgress reports whether the lease still stands.
func (m *machine) storeProgress(h held) bool {
	stands := h.leased().owner == h.owner
	if stands && len(h.done) > 0 {
		m.passLease(h.done, h.row)
	}
	return stands
}

// Finish does one row, or several of a series. Only a series' last row changes the table.
func (m *machine) Finish(t *rapid.T) {
	h := pop(t, &m.held)
	for range rapid.IntRange(1, 3).Draw(t, "rows") {
		require.NoError(t, m.consumers[h.owner-1].Finish(t.Context(), []*queue.Delivery{h.Delivery}))
		if len(h.followers) == 0 {
			m.endSeries(t, h, m.remove)
			return
		}
		h = held{h.Next(), h.followers[0], h.owner, append(h.done, h.row), h.followers[1:]}
		require.Equal(t, h.row.id, h.Message.UUID)
		m.followed++
	}
	m.held = append(m.held, h)
}

// Flow makes the usual course of things more likely, without which few keys would be free for a series.
func (m *machine) Flow(t *rapid.T) {
	m.Insert(t)
	m.work(t)
}

func (m *machine) work(t *rapid.T) {
	m.Claim(t)
	for range len(m.held) {
		m.Finish(t)
	}
}

func (m *machine) TakeTooLong(t *rapid.T) {
	h := pop(t, &m.held)
	h.TakeTooLong()
	if !m.storeProgress(h) && len(h.done) > 0 {
		require.True(t, h.Dropped(), "it has found out that its lease is lost")
		return
	}
	m.held = append(m.held, held{Delivery: h.Delivery, row: h.row, owner: h.owner})
}

func (m *machine) Release(t *rapid.T) {
	m.settle(t, func(c *queue.Consumer, d *queue.Delivery) error { return c.Release(t.Context(), d) }, func(r *modelRow) { r.due = 0 })
}

func (m *machine) Postpone(t *rapid.T) {
	p := tables.Postponement{After: someDelay(t)}
	m.settle(t, func(c *queue.Consumer, d *queue.Delivery) error { return c.Postpone(t.Context(), p, d) }, func(r *modelRow) { r.due = m.now + p.After })
}

func (m *machine) Bury(t *rapid.T) {
	skip := rapid.Bool().Draw(t, "skip")
	m.settle(t, func(_ *queue.Consumer, d *queue.Delivery) error {
		return m.dead.Add(queue.With(t.Context(), d), poison.Failure{Handler: "h", Topic: d.Topic, Message: d.Message, SkipPoison: skip})
	}, func(r *modelRow) {
		m.bury(r, !skip)
		m.buried = append(m.buried, r)
	})
}

func (m *machine) ReplayOrDiscard(t *rapid.T) {
	r := pop(t, &m.buried)
	entries, err := m.dead.List(t.Context(), poison.Filter{MessageID: r.id})
	require.NoError(t, err)
	require.Len(t, entries, 1)
	if rapid.Bool().Draw(t, "replay") {
		require.NoError(t, m.dead.Replay(t.Context(), entries[0].ID))
		m.replay(r)
	} else {
		require.NoError(t, m.dead.Discard(t.Context(), entries[0].ID))
		m.remove(r)
	}
}

func (m *machine) Cancel(t *rapid.T) {
	rows := slices.Clone(m.rows)
	r := pop(t, &rows)
	deleted, _, err := tables.Queue.Cancel(t.Context(), m.in.DB.Pool(), m.name, "topic", r.id)
	require.NoError(t, err)
	require.Equal(t, r.key == "" && !r.claimed && !r.unseen, deleted == 1)
	if deleted == 1 {
		m.remove(r)
	}
}

func (m *machine) Advance(t *rapid.T) {
	d := time.Duration(rapid.IntRange(1, 2).Draw(t, "hours")) * time.Hour
	m.in.DB.Advance(d)
	m.now += d
}

func (m *machine) Check(t *rapid.T) {
	require.Equal(t, m.waiting(), m.in.Stored().Queued().InQueue(m.name).Count())
	require.Zero(t, m.in.Stored().KeysInUse().Orphaned().Count())
	open, err := m.dead.Count(t.Context(), poison.Filter{})
	require.NoError(t, err)
	require.Len(t, m.buried, open)
}
