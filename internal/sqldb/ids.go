package sqldb

import "strconv"

// IDs is a list of integer keys passed as one argument. The statements below take it as $1.
type IDs []int64

// Ints is a list of integers that keeps its order, passed as one argument.
type Ints []int64

func (ints Ints) appendTo(b []byte) []byte {
	for i, id := range ints {
		if i > 0 {
			b = append(b, ',')
		}
		b = strconv.AppendInt(b, id, 10)
	}
	return b
}

// List is a FROM item named k, with one row for each of the IDs in its column "value".
func (db *DB) List() string {
	return db.Pick("JSON_TABLE($1, '$[*]' COLUMNS (value BIGINT PATH '$')) k", "unnest($1::bigint[]) k(value)", "json_each($1) k")
}

// Table is a table whose primary key is one integer column. Its statements call the row r,
// and end in a WHERE clause that the caller may extend.
//
// MySQL runs "id IN (…)" on a small table as a scan, which deadlocks with the neighbouring batch,
// so there they join from the list.
type Table struct{ Name, Key string }

func (db *DB) among(t Table, list string) (from, where string) {
	if db.dialect == MySQL {
		return list + " STRAIGHT_JOIN " + t.Name + " r FORCE INDEX (PRIMARY)", " WHERE r." + t.Key + " = k.value"
	}
	return t.Name + " AS r", " WHERE r." + t.Key + db.Pick("", " = ANY($1::bigint[])", " IN (SELECT value FROM json_each($1))")
}

// Select reads columns of the listed rows.
func (db *DB) Select(t Table, columns string) string { return db.SelectJoined(t, columns, "") }

// SelectJoined is [DB.Select] with a join to another table.
func (db *DB) SelectJoined(t Table, columns, join string) string {
	// MySQL 8 refuses FOR UPDATE beside a bare JSON_TABLE.
	from, where := db.among(t, "(SELECT value FROM "+db.List()+") k")
	return "SELECT " + columns + " FROM " + from + join + where
}

// Update changes the listed rows.
func (db *DB) Update(t Table, set string) string {
	from, where := db.among(t, db.List())
	return "UPDATE " + from + " SET " + set + where
}

// Delete removes the listed rows.
func (db *DB) Delete(t Table) string {
	from, where := db.among(t, db.List())
	return db.Pick("DELETE r FROM ", "DELETE FROM ", "DELETE FROM ") + from + where
}
