package testenv

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// A Dump is a copy of everything in a database.
type Dump []byte

// Dump runs pg_dump or mariadb-dump. For SQLite it reads the copy of the file that VACUUM INTO makes.
func (d Database) Dump(t testing.TB) Dump {
	t.Helper()
	file := filepath.Join(t.TempDir(), "dump")
	switch d.Driver {
	case "sqlite":
		require.NoError(t, d.exec("VACUUM INTO '"+file+"'"))
	case "mysql":
		cfg := parseMySQL(t, d.DSN)
		host, port, err := net.SplitHostPort(cfg.Addr)
		require.NoError(t, err)
		run(t, "mariadb-dump", "--no-defaults", "--host="+host, "--port="+port, "--user="+cfg.User, "--password="+cfg.Passwd,
			"--single-transaction", "--hex-blob", "--result-file="+file, cfg.DBName)
	case "postgres":
		u := parseURL(t, d.DSN)
		query := u.Query()
		schema := query.Get("search_path")
		query.Del("search_path")
		u.RawQuery = query.Encode()
		run(t, "pg_dump", "--dbname="+u.String(), "--schema="+schema, "--file="+file)
	}
	dump, err := os.ReadFile(file)
	require.NoError(t, err)
	return dump
}

func run(t testing.TB, program string, args ...string) {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
	require.NoError(t, err, "%s: %s", program, out)
}

// Has reports whether the dump has a text of at least 8 bytes. It also finds it in hex, as a dump shows bytes, and in base64, as JSON does.
func (d Dump) Has(text string) bool {
	forms := [][]byte{[]byte(text)}
	for skip := range 3 { // base64 depends on where the text begins
		whole := []byte(text[skip:])
		forms = append(forms, base64.StdEncoding.AppendEncode(nil, whole[:len(whole)/3*3]))
	}
	return slices.ContainsFunc(forms, func(form []byte) bool {
		inHex := hex.AppendEncode(nil, form)
		return bytes.Contains(d, form) || bytes.Contains(d, inHex) || bytes.Contains(d, bytes.ToUpper(inHex))
	})
}
