package sqldb

import (
	"errors"
	"regexp"
	"strings"
)

var schemaName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,63}$`)

// CheckSchema validates the name of a configured schema. An empty one is valid.
func CheckSchema(dialect Dialect, schema string) error {
	switch {
	case schema == "":
	case dialect == SQLite:
		return errors.New("does not apply to SQLite, which has one schema in each file: remove it")
	case !schemaName.MatchString(schema):
		return errors.New("needs a name of 1 to 63 characters of A-Z a-z 0-9 _ -, with no quotes")
	}
	return nil
}

// UseSchema makes every later statement name its tables with this schema, which is a database on MySQL.
func (db *DB) UseSchema(schema string) { db.schema = schema }

// Schema returns what [DB.UseSchema] set.
func (db *DB) Schema() string { return db.schema }

// Qualify adds the schema to the names of Millrace's tables in sql. [DB.Bind] calls it.
func (db *DB) Qualify(sql string) string {
	if db.schema == "" {
		return sql
	}
	const prefix = "millrace_"
	var out strings.Builder
	for {
		before, after, found := strings.Cut(sql, prefix)
		if out.WriteString(before); !found {
			return out.String()
		}
		// Indexes have the same prefix, but follow other words.
		switch before[strings.LastIndexAny(strings.TrimSuffix(before, " "), " \n\t(")+1:] {
		case "INDEX ":
			if db.dialect == Postgres && strings.HasSuffix(before, "DROP INDEX ") {
				out.WriteString(db.SchemaPrefix())
			}
		case "FROM ", "INTO ", "UPDATE ", "JOIN ", "STRAIGHT_JOIN ", "TABLE ", "EXISTS ", "ON ":
			out.WriteString(db.SchemaPrefix())
		}
		out.WriteString(prefix)
		sql = after
	}
}

// SchemaPrefix returns the quoted schema and a dot, or "".
func (db *DB) SchemaPrefix() string {
	if db.schema == "" {
		return ""
	}
	quote := db.Pick("`", `"`, `"`)
	return quote + strings.ReplaceAll(db.schema, quote, quote+quote) + quote + "."
}
