package admin_test

import (
	"context"
	"database/sql"
	"fmt"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/middleware"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/poison"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/store"
)

// ann is a key that is personal data itself.
const ann = "ann.smith@example.com"

// eachDumpedShop is eachShop for a test that searches dumps.
func eachDumpedShop(t *testing.T, test func(*testing.T, *shop, testenv.Database)) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, db testenv.Database) { test(t, newShop(t, db, router.TransportConfig{}), db) })
}

// startEchoing runs a handler whose errors quote the payload, as a gateway's may. A "declined" payload is poison, and a "busy" one fails once.
func (s *shop) startEchoing() (stop func()) {
	r := s.Router()
	s.topic.Handle(r, "books", func(ctx context.Context, _ *sql.Tx, payload []byte) error {
		switch text := string(payload); {
		case strings.HasPrefix(text, "declined"):
			return middleware.Permanent(fmt.Errorf("gateway said: %s", text))
		case strings.HasPrefix(text, "busy") && middleware.Attempt(ctx) == 1:
			return fmt.Errorf("gateway said: %s", text)
		}
		return s.book(ctx, payload)
	})
	return s.Start(r)
}

func (s *shop) erase(e admin.Erasure) admin.ErasureResult {
	s.Helper()
	return must(s.Erase(s.Context(), e))(s.T)
}

func itemIDs(items []admin.ErasureItem) (ids []string) {
	for _, item := range items {
		ids = append(ids, item.ID)
	}
	return ids
}

// Promise: Erasure.
func TestNoDumpHasWhatWasErased(t *testing.T) {
	eachDumpedShop(t, func(t *testing.T, s *shop, db testenv.Database) {
		ctx, key, pool := t.Context(), outbox.Key(ann), instance.Of(s.r.Store()).Pool()
		stop := s.startEchoing()
		s.publish("plain", "secret-payload", key, outbox.Metadata("card", "secret-metadata"), outbox.Metadata(envelope.Correlation, "secret-correlation"))
		s.publish("retried", "busy secret-attempt", key)
		s.publish("discarded", "declined secret-discarded", key)
		s.publish("corrected", "declined secret-original", key)
		s.publish("other", "busy bobs-payload", outbox.Key("bob"))
		s.awaitBooked(3)
		s.awaitPoison(2)
		must(s.Discard(ctx, admin.Selection{Filter: poison.Filter{Error: "secret-discarded"}}, admin.Bulk{}))(t)
		entry := must(s.Poison(ctx, admin.Selection{}))(t)[0].ID
		require.NoError(t, s.ReplayCorrected(ctx, entry, []byte("secret-correction")))
		s.awaitBooked(4)
		stop()
		must(s.ResendAll(ctx, admin.Window{MessageID: "plain"}, admin.Bulk{}))(t)
		stop = s.startEchoing()
		s.awaitSent()
		s.awaitBooked(4)
		stop()
		s.Stored().Age(time.Hour)
		s.clean(s.Config.Service, store.Retention{}) // fills the index of correlation ids
		require.NoError(t, tables.Gates.OpenBreaker(ctx, pool, tables.HandlerQueue(s.Config.Service, "books"), time.Hour, "gateway said: secret-breaker"))

		secrets := []string{ann, "secret-payload", "secret-metadata", "secret-correlation", "secret-attempt", "secret-discarded", "secret-original", "secret-correction", "secret-breaker"}
		plan := s.erase(admin.Erasure{Key: ann, DryRun: true})
		before := db.Dump(t)
		result := s.erase(admin.Erasure{Key: ann})
		after := db.Dump(t)
		for _, secret := range secrets {
			assert.True(t, before.Has(secret), "%s after the dry run", secret)
			assert.False(t, after.Has(secret), "%s after the erasure", secret)
		}
		assert.Equal(t, plan, result)
		assert.Equal(t, []string{"corrected", "discarded", "plain", "retried"}, itemIDs(result.Erased))
		assert.Equal(t, []any{0, 1}, []any{len(result.Left), result.Actions})

		other := must(s.Trace(ctx, "other"))(t)[0]
		assert.Equal(t, []any{admin.Consumed, admin.Text("busy bobs-payload"), 1}, []any{other.State, other.Message.Payload, len(other.Handlers[0].Attempts)})
		for id, outcome := range map[string]admin.State{"plain": admin.Consumed, "discarded": admin.Discarded, "corrected": admin.Consumed} {
			log := must(s.Trace(ctx, id))(t)[0]
			assert.Equal(t, []any{admin.Erased, outcome, false}, []any{log.State, log.Handlers[0].State, log.ErasedAt.IsZero()}, id)
			assert.Nil(t, log.Message, id)
		}
		assert.Contains(t, must(s.Detail(ctx, entry))(t).Error, "erased")
		assert.ErrorIs(t, s.ReplayCorrected(ctx, entry, []byte("again")), admin.ErrRefused)

		audit := s.audit()
		assert.Equal(t, "ops erase 4", audit[len(audit)-1])
		again := s.erase(admin.Erasure{Key: ann})
		assert.Zero(t, len(again.Erased)+len(again.Left)+again.Actions)
		assert.Empty(t, s.erase(admin.Erasure{MessageID: "discarded"}).Erased)
		assert.Equal(t, audit, s.audit(), "a second run changes nothing")
	})
}

// Promise: Erasure.
func TestADuplicateOfAnErasedMessageIsDropped(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		s.startEchoing()
		s.publish("handled", "busy one", outbox.Key(ann))
		s.publish("discarded", "declined", outbox.Key(ann))
		s.awaitBooked(1)
		s.awaitPoison(1)
		must(s.Discard(t.Context(), admin.Selection{All: true}, admin.Bulk{}))(t)
		require.Len(t, s.erase(admin.Erasure{Key: ann}).Erased, 2)
		s.clean(s.Config.Service, store.Retention{})

		for _, id := range []string{"handled", "discarded", "new"} {
			s.publish(id, id, outbox.Key(ann))
		}
		s.awaitSent()
		s.awaitBooked(2)
		assert.Equal(t, []string{"busy one", "new"}, s.booked())
		assert.Len(t, s.erase(admin.Erasure{Key: ann}).Erased, 3, "the copies are in the history")
	})
}

// Promise: Erasure.
func TestErasureLeavesAndNamesUnfinishedMessages(t *testing.T) {
	eachDumpedShop(t, func(t *testing.T, s *shop, db testenv.Database) {
		ctx, key := t.Context(), outbox.Key(ann)
		s.buggy.Store(true)
		stop := s.start()
		s.publish("dead", "hopeless", key)
		s.publish("retrying", "flaky", key)
		s.publish("done", "fine", key)
		s.publish("scheduled", "later", key, outbox.After(time.Hour))
		s.awaitState("dead", admin.Dead)
		s.awaitState("done", admin.Consumed)
		s.awaitLaterAttempt("retrying")
		stop()

		result := s.erase(admin.Erasure{Key: ann})
		assert.Equal(t, []string{"done"}, itemIDs(result.Erased))
		require.Equal(t, []string{"dead", "retrying", "scheduled"}, itemIDs(result.Left))
		for i, why := range []string{"open poison, in entry 1", "waits for handler " + s.Config.Service + "/books", "waits in the outbox"} {
			assert.Contains(t, result.Left[i].Note, why)
		}
		assert.Contains(t, result.Note, "Brokers, backups, logs")

		s.buggy.Store(false)
		s.Stored().Queued().MakeDue()
		must(s.Discard(ctx, admin.Selection{Filter: poison.Filter{Key: ann}}, admin.Bulk{}))(t)
		s.start()
		s.awaitSent()
		s.awaitBooked(3)
		assert.ElementsMatch(t, []string{"fine", "flaky", "later"}, s.booked(), "what was left is whole")
		s.Stored().Queued().Await(0)
		result = s.erase(admin.Erasure{Key: ann})
		assert.Equal(t, []string{"dead", "retrying", "scheduled"}, itemIDs(result.Erased))
		assert.Empty(t, result.Left)
		assert.False(t, db.Dump(t).Has(ann))
	})
}

// Promise: Erasure.
func TestErasureFindsAttemptsThatOutliveTheHistory(t *testing.T) {
	eachDumpedShop(t, func(t *testing.T, s *shop, db testenv.Database) {
		stop := s.startEchoing()
		s.publish("old", "busy secret-attempt", outbox.Key(ann))
		s.awaitBooked(1)
		stop()
		s.Stored().Age(8 * day)
		s.clean(s.Config.Service, store.Retention{})
		// These come first in the inbox, and fill more than one page of the search.
		for page := range 12 {
			records := make([]tables.Record, 500)
			for i := range records {
				records[i] = tables.Record{InboxKey: tables.InboxKey{Service: s.Config.Service, Handler: "books", Topic: "t", ID: fmt.Sprint(page, "-", i)}, Outcome: tables.Handled}
			}
			must(tables.Inbox.Insert(t.Context(), instance.Of(s.r.Store()).Pool(), records...))(t)
		}
		require.True(t, db.Dump(t).Has("secret-attempt"))

		assert.Equal(t, []string{"old"}, itemIDs(s.erase(admin.Erasure{Key: ann}).Erased))
		assert.False(t, db.Dump(t).Has("secret-attempt"))
		assert.True(t, s.hasRecord("old"))
	})
}

func TestErasureTakesOnlyWhatWasNamed(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		ctx, db := t.Context(), instance.Of(s.r.Store()).DB
		odd := "a\"b'%\x00\xff"
		require.NoError(t, db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) error {
			for topic, key := range map[string]string{"first": odd, "second": "bob", "third": "carl"} {
				if err := tables.History.Add(ctx, tx, "another-service", topic, outbox.NewMessage(nil, outbox.ID("7"), outbox.Key(key)), 0); err != nil {
					return err
				}
				// A foreign producer's message may have no id.
				nameless := message.NewMessage("", []byte(key))
				nameless.Metadata[envelope.Key] = key
				id, err := tables.Poison.Insert(ctx, tx, tables.Entry{Service: s.Config.Service, Handler: "books", Topic: "foreign", Reason: "failed", Error: "no id"}, nameless)
				if err == nil && key != "carl" {
					err = tables.Poison.Resolve(ctx, tx.Querier, id, tables.Discarded)
				}
				if err != nil {
					return err
				}
			}
			return nil
		}))

		assert.Equal(t, []admin.ErasureItem{{Topic: "first", ID: "7"}, {Topic: "foreign"}}, s.erase(admin.Erasure{Key: odd}).Erased)
		var keys []string
		for _, e := range must(s.Poison(ctx, admin.Selection{Filter: poison.Filter{AnyState: true}}))(t) {
			keys = append(keys, e.Key)
		}
		assert.ElementsMatch(t, []string{"", "bob", "carl"}, keys)
		assert.Equal(t, []admin.ErasureItem{{Topic: "second", ID: "7"}, {Topic: "third", ID: "7"}}, s.erase(admin.Erasure{MessageID: "7"}).Erased)

		for bad, want := range map[admin.Erasure]error{{}: admin.ErrRefused, {Key: "a", MessageID: "7"}: admin.ErrRefused, {MessageID: "8"}: admin.ErrNotFound} {
			_, err := s.Erase(ctx, bad)
			assert.ErrorIs(t, err, want)
		}
	})
}

// Promise: Erasure.
func TestErasureReachesOtherDatabases(t *testing.T) {
	eachMall(t, func(t *testing.T, m *mall) {
		ctx := t.Context()
		stop := m.bank.startEchoing()
		m.till.publish("dead", "declined", outbox.Key(ann))
		m.till.publish("retried", "busy", outbox.Key(ann))
		m.bank.awaitBooked(1)
		m.bank.awaitPoison(1)
		stop()
		m.bank.Stored().Recorded().SetAttempts(`[{"number":1,"error":"the previous release notes no key"}]`)
		m.till.publish("lost", "lost", outbox.Key(ann))
		m.purge()

		result := must(m.Erase(ctx, admin.Erasure{Key: ann}))(t)
		assert.Equal(t, []string{"dead"}, itemIDs(result.Left))
		require.Equal(t, []string{"lost", "retried"}, itemIDs(result.Erased))
		assert.Contains(t, result.Erased[0].Note, m.bank.Service()+"/books has not had it")
		assert.Empty(t, result.Erased[1].Note)
		assert.NotNil(t, must(m.till.Trace(ctx, "dead"))(t)[0].Message, "it is left in every database")
		assert.Empty(t, must(m.bank.Trace(ctx, "retried"))(t)[0].Handlers[0].Attempts)
		for _, s := range []*shop{m.till, m.bank} {
			assert.Equal(t, admin.Erased, must(s.Trace(ctx, "lost"))(t)[0].State)
			assert.Equal(t, []string{"ops erase 2"}, s.audit())
		}
		assert.Empty(t, m.depot.audit(), "it shares the till's database")

		require.NoError(t, m.bank.DB.Close())
		_, err := m.Erase(ctx, admin.Erasure{MessageID: "dead"})
		assert.ErrorContains(t, err, "nothing has changed: the database of "+m.bank.Service())
	})
}

// SQLite's file keeps deleted rows in its free pages. These are the steps that the manual gives.
func TestVacuumRemovesErasedTextFromSQLitesFile(t *testing.T) {
	t.Parallel()
	db := testenv.NewDatabase(t, "sqlite")
	s := newShop(t, db, router.TransportConfig{})
	stop := s.startEchoing()
	s.publish("1", "busy "+strings.Repeat("secret-payload ", 1000), outbox.Key(ann))
	s.awaitBooked(1)
	stop()
	s.erase(admin.Erasure{Key: ann})
	onDisk := func() bool {
		file := must(url.Parse(db.DSN))(t).Path
		return testenv.Dump(append(must(os.ReadFile(file))(t), must(os.ReadFile(file+"-wal"))(t)...)).Has("secret-payload")
	}
	require.True(t, onDisk())
	s.Exec("VACUUM")
	s.Exec("PRAGMA wal_checkpoint(TRUNCATE)")
	assert.False(t, onDisk())
}

// Two services with databases of their own can both number their payments from 1.
//
// Promise: Erasure.
func TestErasureSparesAnotherKeysMessageWithTheSameID(t *testing.T) {
	eachDumpedShop(t, func(t *testing.T, east *shop, db testenv.Database) {
		ctx, west := t.Context(), newShop(t, testenv.NewDatabase(t, db.Driver), router.TransportConfig{})
		west.topic = east.topic
		for key, s := range map[string]*shop{ann: east, "bob": west} {
			stop := s.startEchoing()
			s.publish("1", "busy "+key, outbox.Key(key))
			s.publish("2", "declined "+key, outbox.Key(key))
			s.awaitBooked(1)
			s.awaitPoison(1)
			stop()
		}
		must(east.Discard(ctx, admin.Selection{All: true}, admin.Bulk{}))(t)

		result := must(must(admin.NewFleet(east.Admin, west.Admin))(t).Erase(ctx, admin.Erasure{Key: ann}))(t)
		assert.Equal(t, []string{"1", "2"}, itemIDs(result.Erased))
		assert.Empty(t, result.Left, "the open poison is bob's")
		assert.False(t, db.Dump(t).Has(ann))
		assert.Empty(t, west.audit())
		bobs := must(west.Trace(ctx, "1"))(t)[0]
		require.NotNil(t, bobs.Message)
		assert.Equal(t, admin.Text("busy bob"), bobs.Message.Payload)
		assert.Len(t, bobs.Handlers[0].Attempts, 1)
	})
}

// Promise: Erasure.
func TestAnOldInboxRecordOutlastsTheErasedHistory(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		s.deliver("PAY:1")
		s.Stored().Age(28 * day)
		s.deliver("PAY:1")
		s.Stored().Age(3 * day) // now only the second copy's row of the history keeps the record
		require.Len(t, s.erase(admin.Erasure{MessageID: "PAY:1"}).Erased, 1)
		s.clean(s.Config.Service, store.Retention{})
		s.deliver("PAY:1")
		assert.Equal(t, []string{"PAY:1"}, s.booked())

		s.Stored().Age(31 * day)
		s.Stored().AgeAudit(31 * day)
		s.clean(s.Config.Service, store.Retention{})
		s.clean(s.Config.Service, store.Retention{})
		assert.False(t, s.hasRecord("PAY:1"), "it expires after the erasure's audit record")
	})
}
