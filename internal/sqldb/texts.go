package sqldb

import "encoding/hex"

// Texts is a list of what users wrote, passed as one argument. On PostgreSQL it is an array of bytea.
// Elsewhere it becomes values with commas between them, so it must not be empty.
type Texts []string

// array returns what pgx sends as it is, or else the text form, which every driver can send.
func (t Texts) array(pgx bool) any {
	if pgx {
		list := make([][]byte, len(t))
		for i, text := range t {
			list[i] = append([]byte{}, text...) // nil would be NULL
		}
		return list
	}
	size := 2
	for _, text := range t {
		size += 2*len(text) + 6
	}
	out := append(make([]byte, 0, size), '{')
	for i, text := range t {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(hex.AppendEncode(append(out, `"\\x`...), []byte(text)), '"')
	}
	return string(append(out, '}'))
}

func (db *DB) appendEach(sql []byte, args []any, texts Texts) ([]byte, []any) {
	for i, text := range texts {
		if i > 0 {
			sql = append(sql, ',')
		}
		sql, args = db.appendArg(sql, args, []byte(text))
	}
	return sql, args
}
