package integration_test

import (
	"bytes"
	"database/sql"
	"fmt"
	"regexp"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/store"
)

var createTable = regexp.MustCompile(`CREATE TABLE (?:IF NOT EXISTS )?(\w+)`)

// dump returns the schema and the rows as plain statements. The servers' own tools write scripts
// that need their clients, and PostgreSQL's names the schema that it came from.
func (s *dumped) dump(steps []store.Migration) []byte {
	db, stored := instance.Of(s.r.Store()), s.Stored()
	out := bytes.NewBufferString("-- Written by TestDumpsOpenWholeAndDrain with -update. Do not edit.\n\n")
	for _, step := range steps {
		out.WriteString(step.SQL)
	}
	script := out.String()
	for _, match := range createTable.FindAllStringSubmatch(script, -1) {
		if table := match[1]; table != stored.Migrations().Table() && !regexp.MustCompile(`DROP TABLE `+table+`\b`).MatchString(script) {
			require.NoError(s, db.Pool().Each(s.Context(), sqldb.Q("SELECT * FROM "+table), func(rows *sql.Rows) error {
				_, err := fmt.Fprintf(out, "INSERT INTO %s VALUES (%s);\n", table, strings.Join(s.literals(db.DB, rows), ", "))
				return err
			}))
		}
	}
	if s.Database.Driver == "postgres" { // the others count on from the highest id
		for _, set := range []teststore.Set{stored.Queued(), stored.Poison(), stored.Audit(), stored.Jobs()} {
			fmt.Fprintf(out, "SELECT setval(pg_get_serial_sequence('%s', 'id'), MAX(id)) FROM %[1]s;\n", set.Table())
		}
	}
	return out.Bytes()
}

func (s *dumped) literals(db *sqldb.DB, rows *sql.Rows) (literals []string) {
	columns, err := rows.Columns()
	require.NoError(s, err)
	values, targets := make([]any, len(columns)), make([]any, len(columns))
	for i := range values {
		targets[i] = &values[i]
	}
	require.NoError(s, rows.Scan(targets...))
	for _, value := range values {
		literals = append(literals, literal(db, value))
	}
	return literals
}

func literal(db *sqldb.DB, value any) string {
	switch v := value.(type) {
	case nil:
		return "NULL"
	case string:
		return "'" + strings.ReplaceAll(v, "'", "''") + "'"
	case []byte:
		// Spelling out the large payload would make a dump of megabytes.
		if rest := bytes.TrimLeft(v, "\x00"); len(v)-len(rest) > 100 {
			return fmt.Sprintf(db.Pick("CONCAT(REPEAT(X'00', %d), X'%x')", "decode(repeat('00', %d) || '%x', 'hex')", "unhex(hex(zeroblob(%d)) || '%x')"), len(v)-len(rest), rest)
		}
		return fmt.Sprintf(db.Pick("X'%x'", `'\x%x'`, "X'%x'"), v)
	default:
		return fmt.Sprint(v)
	}
}
