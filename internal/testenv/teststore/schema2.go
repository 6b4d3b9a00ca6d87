package teststore

import (
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/store"
)

// CreateSchema2 makes the tables of that release. It returns the statements that upgrade them.
func (s Stored) CreateSchema2() (upgrade []string) {
	steps, err := store.Migrations(s.db.Pick("mysql", "postgres", "sqlite"))
	require.NoError(s.t, err)
	statements := func(script string) []string { return strings.Split(strings.TrimSuffix(script, ";\n"), ";\n") }
	for _, statement := range statements(steps[0].SQL + steps[1].SQL) {
		s.do(statement)
	}
	return statements(steps[2].SQL)
}

// RecordAsSchema2 writes an inbox record as the releases with schemas 1 and 2 do, on a pool or in a transaction.
func (s Stored) RecordAsSchema2(conn sqldb.Conn, r tables.Record) error {
	return s.db.On(conn).Do(s.t.Context(), sqldb.Q("INSERT INTO millrace_inbox (msg_id, service, handler, topic, outcome, handled_at, attempts) VALUES ($1, $2, $3, $4, $5, $6, $7)",
		[]byte(r.ID), r.Service, r.Handler, r.Topic, r.Outcome, r.HandledAt.UnixMicro(), sqldb.BytesOrNull(r.Attempts)))
}

// AwkwardIDs has a UUID, and ids that could be mistaken for it or for each other in the inbox.
func AwkwardIDs() []string {
	const uuid, packed = "01a2d54f-7c8c-786a-bee8-d8407648e4d4", "\x01\xa2\xd5\x4f\x7c\x8c\x78\x6a\xbe\xe8\xd8\x40\x76\x48\xe4\xd4"
	ids := []string{
		uuid, packed, packed + "\x00", packed + "\x00\x00", packed[:15], packed[:15] + "\x00", uuid + "\x00", uuid + "\n", uuid + " ", uuid[:35], uuid[:34] + "--",
		"01A2D54F-7C8C-786A-BEE8-D8407648E4D4", "01a2d54f7c8c786abee8d8407648e4d4", "01a2d54f7-c8c-786a-bee8-d8407648e4d4", uuid[:34] + "é", uuid[:35] + "é",
		"00000000-0000-0000-0000-000000000000", "ffffffff-ffff-ffff-ffff-ffffffffffff", "a", "\x00", string(make([]byte, 255)),
	}
	for _, odd := range []string{"-", "g", "F", " ", "\n", "\x00", "\xff", `\`, "_"} {
		ids = append(ids, odd+uuid[1:], uuid[:20]+odd+uuid[21:], uuid[:35]+odd, uuid[:8]+odd+uuid[9:])
	}
	return slices.Compact(slices.Sorted(slices.Values(ids)))
}

// RecordCrowdAsSchema2 is [Stored.RecordCrowd] for the inbox of schemas 1 and 2.
func (s Stored) RecordCrowdAsSchema2(service, handler, topic string, c Crowd) {
	s.all("inbox").fill(c, "service, handler, topic, outcome, msg_id, handled_at",
		"$1, $2, $3, $4, "+s.numbered("m", "n")+", "+c.at(), service, handler, topic, tables.Handled)
}
