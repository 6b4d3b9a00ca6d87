package tables

import (
	"context"
	"database/sql"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/internal/sqldb"
)

// PoisonParts holds the bodies of poison entries, in pieces that fit any packet.
var PoisonParts poisonParts

type poisonParts struct{}

// PieceSize is the largest piece.
const PieceSize = 256 << 10

const (
	partID        = "id"
	partMetadata  = "metadata"
	partPayload   = "payload"
	partAttempts  = "attempts"
	partCorrected = "corrected"
)

// Body is the body of a poison entry.
type Body struct {
	Message *message.Message
	// Attempts is for [DecodeAttempts].
	Attempts []byte
	// Corrected is the payload that a replay used instead, or nil.
	Corrected []byte
}

// Insert stores an entry's message and attempts.
func (t poisonParts) Insert(ctx context.Context, tx *sqldb.Tx, entry int64, msg *message.Message, attempts string) error {
	return t.write(ctx, tx, entry, map[string][]byte{
		partID: []byte(msg.UUID), partMetadata: encodeMetadata(msg.Metadata), partPayload: msg.Payload, partAttempts: []byte(attempts),
	})
}

// InsertCorrected stores the payload that a replay uses instead.
func (t poisonParts) InsertCorrected(ctx context.Context, tx *sqldb.Tx, entry int64, payload []byte) error {
	return t.write(ctx, tx, entry, map[string][]byte{partCorrected: payload})
}

func (poisonParts) write(ctx context.Context, tx *sqldb.Tx, entry int64, parts map[string][]byte) error {
	for part, data := range parts {
		pieces := slices.Collect(slices.Chunk(data, PieceSize))
		if len(pieces) == 0 {
			pieces = [][]byte{nil} // an empty correction is still a correction
		}
		for seq, piece := range pieces {
			if err := tx.Do(ctx, sqldb.Q("INSERT INTO millrace_poison_parts (poison_id, part, seq, data) VALUES ($1, $2, $3, $4)", entry, part, seq, piece)); err != nil {
				return err
			}
		}
	}
	return nil
}

// Read returns an entry's body.
func (poisonParts) Read(ctx context.Context, s sqldb.Querier, entry int64) (Body, error) {
	parts := map[string][]byte{}
	err := s.Each(ctx, sqldb.Q("SELECT part, data FROM millrace_poison_parts WHERE poison_id = $1 ORDER BY part, seq", entry), func(rows *sql.Rows) error {
		var part string
		var piece sql.RawBytes
		err := rows.Scan(&part, &piece)
		if parts[part] == nil {
			parts[part] = []byte{}
		}
		parts[part] = append(parts[part], piece...)
		return err
	})
	return Body{decodeMessage(parts[partID], parts[partMetadata], parts[partPayload]), parts[partAttempts], parts[partCorrected]}, err
}

func (poisonParts) delete(ctx context.Context, tx *sqldb.Tx, entries sqldb.IDs) error {
	return tx.Do(ctx, sqldb.Q(tx.Delete(sqldb.Table{Name: "millrace_poison_parts", Key: "poison_id"}), entries))
}
