package tables

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"strings"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// This file has the two halves of a record's key, which keep it small: the packed id, and the number of the subscriber.

// InboxKey names one message at one handler.
type InboxKey struct{ Service, Handler, Topic, ID string }

// subscriber is the key without its id.
func (k InboxKey) subscriber() InboxKey { k.ID = ""; return k }

// query ends a statement on the key's record.
func (k InboxKey) query(db *sqldb.DB, start string) sqldb.Query {
	q := sqldb.Q("", []byte(PackID(k.ID)))
	q.SQL = start + " WHERE packed_id = $1 AND subscriber = " + k.number(db, &q)
	return q
}

// hash is the number that a subscriber gets, unless another has it. Migration 003 has this in SQL.
func (k InboxKey) hash() int64 {
	sum := sha256.Sum256([]byte(k.Service + " " + k.Handler + " " + k.Topic))
	return int64(binary.BigEndian.Uint32(sum[:]) >> 1)
}

// number is the SQL for the subscriber's number. Looking it up costs a tenth of a message's time, so a process remembers it if it is the hash.
// Any other number could be another handler's after the database is restored.
func (k InboxKey) number(db *sqldb.DB, q *sqldb.Query) string {
	if n, known := db.Subscribers.Load(k.subscriber()); known {
		return q.Arg(n)
	}
	return numberOf(q.Arg(k.Service), q.Arg(k.Handler), q.Arg(k.Topic))
}

// subscriberNamed ends a query on the subscriber n, whose names are SQL expressions.
func subscriberNamed(service, handler, topic string) string {
	return " WHERE n.service = " + service + " AND n.handler = " + handler + " AND n.topic = " + topic
}

// numberOf looks a subscriber's number up. That is NULL until it has registered.
func numberOf(service, handler, topic string) string {
	return "(SELECT n.id FROM millrace_inbox_subscribers n" + subscriberNamed(service, handler, topic) + ")"
}

// namedRecords is a FROM item with the records and the names of their subscribers, for a query by id.
func namedRecords(db *sqldb.DB) string {
	return "millrace_inbox_records" + db.Index("PRIMARY") + db.Pick(" STRAIGHT_JOIN", " JOIN", " JOIN") + " millrace_inbox_subscribers n ON n.id = subscriber + 0"
}

// Register gives the key's subscriber a number, unless it has one. Call it outside the transaction
// of user code, which would keep the handler's other messages waiting for the number.
func (t inbox) Register(ctx context.Context, db *sqldb.DB, k InboxKey) error {
	var n int64
	err := db.Tx(ctx, func(ctx context.Context, tx *sqldb.Tx) (err error) {
		n, err = t.register(ctx, tx.Querier, k)
		return err
	})
	if err == nil && n == k.hash() {
		db.Subscribers.Store(k.subscriber(), n)
	}
	return err
}

func (inbox) register(ctx context.Context, s sqldb.Querier, k InboxKey) (n int64, err error) {
	for try := range int64(5) {
		if err := s.Get(ctx, sqldb.Q("SELECT n.id FROM millrace_inbox_subscribers n"+subscriberNamed("$1", "$2", "$3"), k.Service, k.Handler, k.Topic), &n); !errors.Is(err, sql.ErrNoRows) {
			return n, err
		}
		// If the number is taken, nothing is inserted.
		n = k.hash() ^ try
		insert := sqldb.Q(s.InsertNew("millrace_inbox_subscribers (id, service, handler, topic) VALUES ($1, $2, $3, $4)"), n, k.Service, k.Handler, k.Topic)
		if added, err := s.Exec(ctx, insert); err != nil || added > 0 {
			return n, err
		}
	}
	return 0, errors.New("the database stores no new row in millrace_inbox_subscribers: check its triggers and rules")
}

const uuidBytes = 16

// PackID returns an id as the inbox stores it. This is a stored format, which [packed] and migration 003 have in SQL.
// A UUID in its usual lower-case form becomes 16 bytes. No other id has that length, because one of 16 bytes or more gets a zero at its end.
func PackID(id string) string {
	if len(id) < uuidBytes {
		return id
	}
	if len(id) == 36 && id[8] == '-' && id[13] == '-' && id[18] == '-' && id[23] == '-' && !strings.ContainsAny(id, "ABCDEF") {
		var uuid [uuidBytes]byte
		if _, err := hex.Decode(uuid[:], []byte(id[:8]+id[9:13]+id[14:18]+id[19:23]+id[24:])); err == nil {
			return string(uuid[:])
		}
	}
	return id + "\x00"
}

func packIDs(ids []string) sqldb.Texts {
	list := make(sqldb.Texts, len(ids))
	for i, id := range ids {
		list[i] = PackID(id)
	}
	return list
}

func unpackID(id string) string {
	switch {
	case len(id) < uuidBytes:
		return id
	case len(id) > uuidBytes:
		return id[:len(id)-1]
	}
	h := hex.EncodeToString([]byte(id))
	return h[:8] + "-" + h[8:12] + "-" + h[12:16] + "-" + h[16:20] + "-" + h[20:]
}

// packed is [PackID] for a column.
func packed(db *sqldb.DB, column string) string {
	const dashes = " LIKE '________-____-____-____-____________' AND "
	return strings.ReplaceAll("CASE WHEN LENGTH(@) < 16 THEN @ WHEN "+db.Pick(
		"@"+dashes+"LENGTH(REPLACE(@, '-', '')) = 32 AND HEX(@) REGEXP '^(3[0-9]|6[1-6]|2D)*$' THEN UNHEX(REPLACE(@, '-', '')) ELSE CONCAT(@, X'00')",
		"@"+dashes+"length(btrim(@, '0123456789abcdef-')) = 0 AND length(replace(encode(@, 'escape'), '-', '')) = 32 "+
			"THEN decode(replace(encode(@, 'escape'), '-', ''), 'hex') ELSE @ || decode('00', 'hex')",
		"LENGTH(@) = 36 AND CAST(@ AS TEXT)"+dashes+"lower(hex(unhex(@, '-'))) = replace(@, '-', '') AND LENGTH(unhex(@, '-')) = 16 THEN unhex(@, '-') ELSE unhex(hex(@) || '00')",
	)+" END", "@", column)
}

// recordOf is a subquery that counts the record x of a message at a subscriber. The arguments are SQL expressions.
func recordOf(db *sqldb.DB, id, service, handler, topic string) string {
	return "SELECT COUNT(*) FROM millrace_inbox_records x" + db.Index("PRIMARY") + " WHERE x.packed_id = " + packed(db, id) + " AND x.subscriber = " + numberOf(service, handler, topic)
}
