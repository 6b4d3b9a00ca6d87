package sqldb

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Dialect names a family of databases.
type Dialect string

// The dialects, by their name in the config.
const (
	MySQL    Dialect = "mysql"
	Postgres Dialect = "postgres"
	SQLite   Dialect = "sqlite"
)

// ParseDialect validates a driver name.
func ParseDialect(driver string) (Dialect, error) {
	switch d := Dialect(driver); d {
	case MySQL, Postgres, SQLite:
		return d, nil
	}
	return "", fmt.Errorf("database driver %q: use mysql, postgres or sqlite", driver)
}

// Query is SQL for any dialect. It has numbered placeholders ($1), and these words:
//
//	{now}     the database's clock, in microseconds since 1970
//	{lock}    FOR UPDATE, where rows have locks
//	{trylock} the same, skipping locked rows
//
// Pass Millrace's validated names as string and everything a user wrote as []byte.
type Query struct {
	SQL  string
	Args []any
}

// Q makes a Query.
func Q(sql string, args ...any) Query { return Query{sql, args} }

// Arg adds an argument and returns its placeholder.
func (q *Query) Arg(v any) string {
	q.Args = append(q.Args, v)
	return "$" + strconv.Itoa(len(q.Args))
}

// Pick returns this dialect's wording.
func (db *DB) Pick(mysql, postgres, sqlite string) string {
	switch db.dialect {
	case MySQL:
		return mysql
	case Postgres:
		return postgres
	default:
		return sqlite
	}
}

// Index names the index that a query must use. MySQL otherwise scans, and locks, a small table.
func (db *DB) Index(name string) string { return db.Pick(" FORCE INDEX ("+name+")", "", "") }

// InsertNew returns an INSERT into the given "table (columns) VALUES …" that skips existing keys.
func (db *DB) InsertNew(into string) string {
	if db.dialect == MySQL {
		return "INSERT IGNORE INTO " + into
	}
	return "INSERT INTO " + into + " ON CONFLICT DO NOTHING"
}

func (db *DB) word(name string) string {
	switch name {
	case "now":
		// None of these depends on the session's time zone.
		now := db.Pick("TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))",
			"(date_part('epoch', statement_timestamp()) * 1000000)::bigint", // EXTRACT uses the slow type numeric
			"(CAST(ROUND(unixepoch('subsec') * 1000) AS INTEGER) * 1000)")
		if at := db.frozen.Load(); at != 0 {
			now = strconv.FormatInt(at, 10)
		}
		if skew := db.skew.Load(); skew != 0 {
			return fmt.Sprintf("(%s + %d)", now, skew)
		}
		return now
	case "lock":
		return db.Pick("FOR UPDATE", "FOR UPDATE", "")
	case "trylock":
		return db.Pick("FOR UPDATE SKIP LOCKED", "FOR UPDATE SKIP LOCKED", "")
	}
	panic("sqldb: unknown word " + name)
}

// Bind turns q into what the driver takes.
func (db *DB) Bind(q Query) (string, []any) {
	var (
		out  = make([]byte, 0, len(q.SQL)+256)
		args = make([]any, 0, len(q.Args))
		rest = q.SQL
	)
	for {
		i := strings.IndexAny(rest, "${")
		if i < 0 {
			break
		}
		out, rest = append(out, db.Qualify(rest[:i])...), rest[i:]
		if rest[0] == '{' {
			var name string
			name, rest, _ = strings.Cut(rest[1:], "}")
			out = append(out, db.word(name)...)
			continue
		}
		tail := strings.TrimLeft(rest[1:], "0123456789")
		n, err := strconv.Atoi(rest[1 : len(rest)-len(tail)])
		if rest = tail; err != nil { // a JSON path
			out = append(out, '$')
			continue
		}
		out, args = db.appendArg(out, args, q.Args[n-1])
	}
	return string(append(out, db.Qualify(rest)...)), args
}

// inlineUpTo is the size up to which doubling a value as hex is cheaper than preparing a statement.
const inlineUpTo = 8 << 10

func (db *DB) appendArg(sql []byte, args []any, arg any) ([]byte, []any) {
	switch v := arg.(type) {
	case IDs: // sorted, so that statements lock their rows in one order
		return db.appendArg(sql, args, Ints(slices.Sorted(slices.Values(v))))
	case Ints:
		if db.dialect == MySQL {
			return append(v.appendTo(append(sql, "'["...)), "]'"...), args
		}
		brackets := db.Pick("", "{}", "[]")
		arg = string(append(v.appendTo([]byte{brackets[0]}), brackets[1]))
	case Texts:
		if db.dialect != Postgres {
			return db.appendEach(sql, args, v)
		}
		arg = v.array(db.pool.isPgx)
	case []byte:
		if v == nil {
			arg = []byte{} // not NULL
		}
	case string:
		// A name to look up can be anything, and PostgreSQL aborts the transaction over what is not text.
		arg = strings.ReplaceAll(strings.ToValidUTF8(v, "\uFFFD"), "\x00", "\uFFFD")
	}
	if db.dialect == Postgres {
		return strconv.AppendInt(append(sql, '$'), int64(len(args)+1), 10), append(args, arg)
	}
	// The MySQL driver prepares any statement that has arguments, which doubles the round trips.
	// Numbers and hex need no escaping, whatever the connection's character set and SQL mode.
	if db.dialect == MySQL {
		switch v := arg.(type) {
		case nil:
			return append(sql, "NULL"...), args
		case int:
			return strconv.AppendInt(sql, int64(v), 10), args
		case int64:
			return strconv.AppendInt(sql, v, 10), args
		case string:
			return appendHex(sql, []byte(v)), args
		case []byte:
			if len(v) <= inlineUpTo {
				return appendHex(sql, v), args
			}
		}
	}
	return append(sql, '?'), append(args, arg)
}

func appendHex(sql, v []byte) []byte { return append(hex.AppendEncode(append(sql, "X'"...), v), '\'') }

// OrNull is an argument that stores the zero value as NULL.
func OrNull[T int64 | string](v T) any {
	var zero T
	if v == zero {
		return nil
	}
	return v
}

// BytesOrNull is [OrNull] for a column of bytes.
func BytesOrNull(s string) any {
	if s == "" {
		return nil
	}
	return []byte(s)
}
