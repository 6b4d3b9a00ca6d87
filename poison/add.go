package poison

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/attempt"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/queue"
	"github.com/millrace-go/millrace/internal/sqldb"
)

// Failure is a message on its way into the store.
type Failure struct {
	// Handler is empty for a message that was never sent.
	Handler, Topic string
	Message        *message.Message
	// Reason defaults to [Failed].
	Reason   Reason
	Error    string
	Attempts []Attempt

	// SkipPoison lets an ordered handler go on with the key's later messages.
	SkipPoison bool
	// Compensate schedules the handler's compensation, which the router runs.
	Compensate bool
}

// The parts of an entry's body.
const (
	partID        = "id"
	partMetadata  = "metadata"
	partPayload   = "payload"
	partAttempts  = "attempts"
	partCorrected = "corrected"

	pieceSize = 256 << 10
)

// Add stores a message of any size, waiting out a database outage until ctx ends. A second copy of
// a message that is already open adds no entry.
//
// Pass the message's own context: if it came from the handler's SQL queue, it leaves that queue in
// the same transaction.
func (s *Store) Add(ctx context.Context, f Failure) error {
	if err := envelope.CheckName("topic", f.Topic); err != nil {
		return err
	}
	if f.Handler != "" {
		if err := envelope.CheckName("handler", f.Handler); err != nil {
			return err
		}
	}
	if f.Reason = Reason(envelope.Clip(string(f.Reason), 20)); envelope.CheckName("reason", string(f.Reason)) != nil {
		f.Reason = Failed // whatever a broker calls it, the message must get in
	}
	if d := queue.From(ctx); d.In(s.db, s.source(f.Handler, f.Reason)) {
		return d.Bury(ctx, !f.SkipPoison, func(ctx context.Context, tx *sqldb.Tx, lane int64) (int64, error) {
			return s.insert(ctx, tx, f, lane)
		})
	}
	return s.db.Persist(ctx, "store poison", func(ctx context.Context, tx *sqldb.Tx) error {
		_, err := s.insert(ctx, tx, f, 0)
		return err
	})
}

func (s *Store) insert(ctx context.Context, tx *sqldb.Tx, f Failure, lane int64) (int64, error) {
	msg := f.Message
	msgID, digest := indexed(msg.UUID), sha256.Sum256(msg.Payload)
	if lane == 0 && msg.UUID != "" && f.Handler != "" {
		// The lock keeps an operator from resolving the twin until this copy is accounted for.
		twins, err := tx.IDs(ctx, sqldb.Q("SELECT id FROM millrace_poison"+tx.Index("millrace_poison_msg")+
			" WHERE msg_id = $1 AND service = $2 AND handler = $3 AND topic = $4 AND digest = $5 AND state = 'open' {trylock}",
			msgID, s.service, f.Handler, f.Topic, digest[:]))
		if err != nil || len(twins) > 0 {
			return 0, err
		}
	}

	id, err := tx.Insert(ctx, sqldb.Q("INSERT INTO millrace_poison (service, handler, state, reason, topic, msg_id, msg_key, lane, size, digest, error, created_at) "+
		"VALUES ($1, $2, 'open', $3, $4, $5, $6, $7, $8, $9, $10, {now})",
		s.service, f.Handler, string(f.Reason), f.Topic, msgID, indexed(msg.Metadata[envelope.Key]), sqldb.OrNull(lane),
		len(msg.Payload), digest[:], []byte(envelope.Text(f.Error, attempt.MaxError))))
	if err != nil {
		return 0, err
	}
	err = writeParts(ctx, tx, id, map[string][]byte{
		partID: []byte(msg.UUID), partMetadata: envelope.EncodeMetadata(msg.Metadata),
		partPayload: msg.Payload, partAttempts: []byte(attempt.Encode(f.Attempts)),
	})
	if err != nil || !f.Compensate {
		return id, err
	}
	order := message.NewMessage(string(msgID), strconv.AppendInt(nil, id, 10))
	return id, queue.Insert(ctx, tx, queue.NewRow(queue.Compensation(s.service, f.Handler), f.Topic, order))
}

// indexed fits an id or key of any length in its column, without making it equal to another.
func indexed(s string) []byte {
	if len(s) <= envelope.MaxID {
		return []byte(s)
	}
	return fmt.Appendf(nil, "%s…%x", s[:100], sha256.Sum256([]byte(s)))
}

func writeParts(ctx context.Context, tx *sqldb.Tx, id int64, parts map[string][]byte) error {
	for part, data := range parts {
		pieces := slices.Collect(slices.Chunk(data, pieceSize))
		if len(pieces) == 0 {
			pieces = [][]byte{nil} // an empty correction is still a correction
		}
		for seq, piece := range pieces {
			if err := tx.Do(ctx, sqldb.Q("INSERT INTO millrace_poison_parts (poison_id, part, seq, data) VALUES ($1, $2, $3, $4)", id, part, seq, piece)); err != nil {
				return err
			}
		}
	}
	return nil
}
