package admin_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/store"
)

// mall is three services on a bus. The till publishes. The bank has a database of its own, and the depot shares the till's.
type mall struct {
	*admin.Fleet
	till, bank, depot *shop
	bus               teststore.Stored
}

func newMall(t *testing.T, db testenv.Database) *mall {
	bus := testenv.NewDatabase(t, "sqlite")
	transport := router.TransportConfig{Driver: bus.Driver, DSN: bus.DSN}
	m := &mall{till: newShop(t, db, transport), bank: newShop(t, testenv.NewDatabase(t, db.Driver), transport), depot: newShop(t, db, transport), bus: teststore.In(t, bus.Driver, bus.Open(t))}
	m.bank.topic, m.depot.topic = m.till.topic, m.till.topic
	m.Fleet = must(admin.NewFleet(m.till.Admin, m.bank.Admin, m.depot.Admin))(t)
	m.SetPatience(time.Minute)
	m.till.Start(m.till.Router())
	return m
}

func eachMall(t *testing.T, test func(t *testing.T, m *mall)) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, db testenv.Database) { test(t, newMall(t, db)) })
}

// purge has the messages sent while nobody takes them, and then empties the bus.
func (m *mall) purge(ids ...string) {
	for _, id := range ids {
		m.till.publish(id, id)
	}
	m.till.awaitSent()
	m.bus.Queued().Delete()
}

func reasons(unchecked []admin.Unchecked) (text string) {
	for _, u := range unchecked {
		text += u.Reason + "\n"
	}
	return text
}

func TestReconcileFindsAndResendsInOtherDatabases(t *testing.T) {
	eachMall(t, func(t *testing.T, m *mall) {
		ctx := t.Context()
		stopBank, stopDepot := m.bank.start(), m.depot.start()
		m.till.publish("done", "fine")
		m.till.publish("dead", "hopeless")
		for _, s := range []*shop{m.bank, m.depot} {
			s.awaitBooked(1)
			s.awaitPoison(1)
		}
		stopBank()
		stopDepot()
		m.purge("lost-1", "lost-2")

		found := must(m.Reconcile(ctx, "", admin.Window{}))(t)
		require.Len(t, found.Gaps, 2, "the shared database counts once")
		for i, s := range []*shop{m.depot, m.bank} {
			gap := found.Gaps[i]
			assert.Equal(t, []any{m.till.Service(), s.Service(), []string{"lost-1", "lost-2"}, 0}, []any{gap.Publisher, gap.Service, gap.IDs, gap.Unsure})
		}
		assert.Regexp(t, `^any subscriber whose database is not that of .*\n$`, reasons(found.Unchecked))

		result, _, err := m.Resend(ctx, m.till.Service(), admin.Window{}, admin.Bulk{})
		require.NoError(t, err)
		assert.Equal(t, []int{4, 4, 0}, counts(result))
		assert.Empty(t, must(m.Reconcile(ctx, "", admin.Window{}))(t).Gaps, "they wait in the handlers' queues")
		m.bank.start()
		m.bank.awaitBooked(3)
		assert.ElementsMatch(t, []string{"fine", "lost-1", "lost-2"}, m.bank.booked())
		assert.Equal(t, []string{"ops resend 2"}, m.bank.audit())
	})
}

// Promise: One effect per handler.
func TestReconcileNamesWhatItCannotJudge(t *testing.T) {
	t.Parallel()
	m, ctx := newMall(t, testenv.NewDatabase(t, "sqlite")), t.Context()
	m.bank.start()()
	m.purge("old")
	alone := must(must(admin.NewFleet(m.till.Admin))(t).Reconcile(ctx, "", admin.Window{}))(t)
	assert.Empty(t, alone.Gaps)
	assert.Contains(t, reasons(alone.Unchecked), "sent "+m.till.topic.Name()+", and no database that was read has a subscriber")

	m.depot.start(noInbox)()
	m.bank.Stored().Age(31 * day)
	m.till.Stored().Age(31 * day)
	result, unchecked, err := m.Resend(ctx, m.till.Service(), admin.Window{}, admin.Bulk{})
	require.NoError(t, err)
	require.Equal(t, []int{1, 0, 1}, counts(result))
	assert.Contains(t, result.Problems[0], "its inbox does not reach back")
	assert.Contains(t, reasons(unchecked), m.depot.Service()+"/books of "+m.till.topic.Name()+" keeps no inbox")
	assert.Equal(t, []string{"old"}, must(m.Reconcile(ctx, "", admin.Window{}))(t).Gaps[0].UnsureIDs)
	result, _, err = m.Resend(ctx, m.till.Service(), admin.Window{AllowDuplicates: true}, admin.Bulk{})
	require.NoError(t, err)
	assert.Equal(t, []int{1, 1, 0}, counts(result))
	assert.Contains(t, must(m.bank.Audit(ctx, 0, 1))(t)[0].Target, "duplicates allowed")

	// The same topic on a service's own SQL transport is another topic.
	apart := newShop(t, testenv.NewDatabase(t, "sqlite"), router.TransportConfig{})
	apart.topic = m.till.topic
	apart.start()()
	apart.Stored().Age(40 * day)
	found := must(must(admin.NewFleet(m.till.Admin, apart.Admin))(t).Reconcile(ctx, "", admin.Window{}))(t)
	assert.Empty(t, found.Gaps)
	assert.Contains(t, reasons(found.Unchecked), "is on another transport")
}

// story returns each step as "depth id state handlers".
func story(j admin.Journey) (lines []string) {
	for _, s := range j.Steps {
		lines = append(lines, fmt.Sprint(s.Depth, " ", s.ID, " ", s.State, " ", len(s.Handlers)))
	}
	return lines
}

func TestAnOrderIsFollowedThroughEveryDatabase(t *testing.T) {
	eachMall(t, func(t *testing.T, m *mall) {
		ctx, booked := t.Context(), router.NewTopic[[]byte](testenv.Name(t, "booked"))
		bank, depot := m.bank.Router(), m.depot.Router()
		m.till.topic.Handle(bank, "books", func(ctx context.Context, tx *sql.Tx, _ []byte) error {
			return booked.Publish(ctx, bank, tx, []byte("hopeless"), outbox.ID("booked-"+router.Message(ctx).ID))
		})
		m.till.topic.HandleExternal(depot, "stock", m.depot.book)
		booked.HandleExternal(depot, "ship", m.depot.book)
		m.depot.Start(depot)
		m.bank.Start(bank)
		paid := outbox.NewMessage([]byte("fine"), outbox.ID("paid"), outbox.Key("account-7"))
		paid.Metadata.Set("correlation_id", "order-42")
		require.NoError(t, m.till.r.Outbox().Publish(m.till.topic.Name(), paid))
		m.till.publish("other", "fine")

		want := []string{"0 paid consumed 2", "1 booked-paid dead 1"}
		testenv.Eventually(t, "the whole journey", func() bool { return assert.ObjectsAreEqual(want, story(m.Follow(ctx, "paid"))) })
		follow := func() {
			for _, text := range []string{"booked-paid", "account-7", "order-42", ` "paid" `} {
				j := m.Follow(ctx, text)
				require.Equal(t, want, story(j), text)
				assert.Empty(t, j.Unchecked)
				assert.Len(t, j.Steps[1].Handlers[0].Poison, 1)
			}
			assert.Empty(t, m.Follow(ctx, "order-4").Steps)
		}
		follow()

		m.till.Stored().Age(time.Hour)
		m.till.clean(m.till.Service(), store.Retention{}) // this fills the index
		m.till.Stored().IndexCorrelationsToNow(m.till.Service())
		follow()

		m.depot.awaitPoison(2)
		status := m.Status(ctx)
		require.Len(t, status.Services, 3)
		require.Len(t, status.Flows, 2)
		flow := status.Flows[0]
		require.Equal(t, []any{booked.Name(), 1, 1}, []any{flow.Topic, len(flow.Publishers), len(flow.Handlers)})
		assert.Equal(t, []any{m.bank.Service(), "ship", int64(2)}, []any{flow.Publishers[0].Service, flow.Handlers[0].Handler, flow.Handlers[0].Poison})
		assert.Positive(t, *flow.Publishers[0].Rate)
		assert.Len(t, status.Flows[1].Handlers, 2)
	})
}

func TestAJourneySaysThatAHandlerIsPaused(t *testing.T) {
	eachMall(t, func(t *testing.T, m *mall) {
		m.bank.start()()
		require.NoError(t, m.bank.Pause(t.Context(), "books"))
		m.till.publish("paid", "fine")
		m.till.awaitSent()
		o := m.Follow(t.Context(), "paid").Steps[0].Handlers[0]
		assert.Equal(t, []any{true, "the handler is paused"}, []any{o.Paused, o.Note})
	})
}

func TestASearchByCorrelationSaysWhatItDidNotRead(t *testing.T) {
	t.Parallel()
	s := newShop(t, testenv.NewDatabase(t, "sqlite"), router.TransportConfig{})
	// Rows as the first release writes them. Only the oldest has the correlation id.
	s.Stored().SendCrowd(s.Service(), "paid", teststore.Crowd{First: 1, Size: 50_002, Start: time.Now().Add(-time.Hour), Step: time.Millisecond})
	s.Stored().Sent().WithID("m1").Correlate("order-42")
	fleet := must(admin.NewFleet(s.Admin))(t)
	fleet.SetPatience(time.Minute)
	j := fleet.Follow(t.Context(), "order-42")
	assert.Empty(t, j.Steps)
	assert.Contains(t, reasons(j.Unchecked), "was not searched by correlation id")

	s.clean(s.Service(), store.Retention{})
	j = fleet.Follow(t.Context(), "order-42")
	assert.Equal(t, []string{"0 m1 sent 0"}, story(j))
	assert.Empty(t, j.Unchecked)
}

func TestADatabaseThatIsAwayAtTheStartJoinsLater(t *testing.T) {
	t.Parallel()
	up, late := newShop(t, testenv.NewDatabase(t, "sqlite"), router.TransportConfig{}), newShop(t, testenv.NewDatabase(t, "sqlite"), router.TransportConfig{})
	var back atomic.Bool
	fleet := must(admin.OpenFleet(
		admin.FleetMember{Service: up.Service(), Open: func(context.Context) (*admin.Admin, error) { return up.Admin, nil }},
		admin.FleetMember{Service: late.Service(), Open: func(context.Context) (*admin.Admin, error) {
			if !back.Load() {
				return nil, errors.New("connection refused")
			}
			return late.Admin, nil
		}}))(t)
	fleet.SetPatience(time.Minute)
	status := fleet.Status(t.Context())
	assert.Len(t, status.Services, 1)
	named := []admin.Unchecked{{Service: late.Service(), Unreachable: true, Reason: "the database of " + late.Service() + " cannot be read: connection refused"}}
	assert.Equal(t, named, status.Unchecked)
	assert.Equal(t, named, fleet.Follow(t.Context(), "x").Unchecked)
	assert.Equal(t, named, must(fleet.Reconcile(t.Context(), "", admin.Window{Topic: "x"}))(t).Unchecked)

	back.Store(true)
	testenv.Eventually(t, "both services", func() bool { return len(fleet.Status(t.Context()).Services) == 2 })
	_, err := admin.NewFleet(up.Admin, up.Admin)
	require.ErrorContains(t, err, "given twice")
}
