// Package dsn opens the database that a DSN names, reads the URLs of brokers, and prints DSNs and URLs without their secrets.
package dsn

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

var sqlDrivers = map[string]struct {
	open               func(name, dsn string) (*sql.DB, error)
	name, module, form string
}{
	"mysql":    {sql.Open, "mysql", "github.com/go-sql-driver/mysql", "USER:PASSWORD@tcp(HOST:3306)/DATABASE, with the driver's parameters after a ?"},
	"postgres": {openPostgres, "pgx", "github.com/jackc/pgx/v5/stdlib", "postgres://USER:PASSWORD@HOST:5432/DATABASE and " + EscapeHint + ", or key=value pairs"},
	"sqlite":   {openSQLite, "sqlite", "modernc.org/sqlite", "a file's path, such as shop.db"},
}

var dsnQuery = regexp.MustCompile(`\?\w+=.*`)

// sqliteNeeds pairs each parameter that Millrace needs with the ways in which a DSN may already set it.
var sqliteNeeds = []struct {
	param string
	set   *regexp.Regexp
}{
	{"_pragma=busy_timeout(10000)", regexp.MustCompile(`(?i)busy_timeout|(^|&)_timeout=`)},
	{"_pragma=journal_mode(WAL)", regexp.MustCompile(`(?i)journal_mode|(^|&)_journal=`)},
	{"_txlock=immediate", regexp.MustCompile(`(^|&)_txlock=`)},
}

// Open returns a pool without connecting yet. Its errors never quote the DSN.
func Open(dialect, dsn string) (*sql.DB, error) {
	d, known := sqlDrivers[dialect]
	switch {
	case !known:
		return nil, errors.New("open database: driver must be one of mysql (for MariaDB too), postgres, sqlite")
	case !slices.Contains(sql.Drivers(), d.name):
		return nil, fmt.Errorf("open database: this program has no %s driver: add import _ %q", dialect, d.module)
	case dsn == "":
		return nil, fmt.Errorf("open database: dsn is empty: write %s", d.form)
	case strings.TrimSpace(dsn) != dsn:
		return nil, errors.New("open database: dsn starts or ends with a space or a line break: remove it")
	}
	db, err := d.open(d.name, dsn)
	if file, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("open database: dsn names a file that cannot be read: %w", file)
	}
	if err != nil { // dropped, because a driver's error may quote the password
		return nil, fmt.Errorf("open database: dsn is not valid for %s: write %s", dialect, d.form)
	}
	return db, nil
}

func openSQLite(name, dsn string) (*sql.DB, error) {
	path, query, _ := strings.Cut(dsn, "?")
	if path == "" || strings.Contains(path, "@tcp(") || strings.Contains(path, "://") && !strings.HasPrefix(path, "file:") {
		return nil, errors.New("not a path")
	}
	for _, need := range sqliteNeeds {
		if !need.set.MatchString(query) {
			query += "&" + need.param
		}
	}
	return sql.Open(name, path+"?"+strings.TrimPrefix(query, "&"))
}

// SQLiteFile returns the path in a DSN.
func SQLiteFile(dsn string) string {
	path, _, _ := strings.Cut(dsn, "?")
	if u, err := url.Parse(path); err == nil && u.Scheme == "file" {
		path, _ = url.PathUnescape(cmp.Or(u.Opaque, u.EscapedPath()))
	}
	return path
}

// openPostgres has pgx parse the DSN now. Left alone it parses on first use, where its error would reach a log.
func openPostgres(name, dsn string) (*sql.DB, error) {
	// An @ in a parameter, as in ?user=me@example.com, is not part of a password.
	if strings.HasPrefix(dsn, "postgres") && PasswordSpills(dsnQuery.ReplaceAllString(dsn, "")) {
		return nil, errors.New("an @ after the host")
	}
	db, err := sql.Open(name, dsn)
	if err != nil {
		return nil, err
	}
	if pgx, ok := db.Driver().(driver.DriverContext); ok {
		ended, cancel := context.WithCancel(context.Background())
		cancel() // so that Connect parses and never dials
		connector, err := pgx.OpenConnector(dsn)
		if err == nil {
			_, err = connector.Connect(ended)
		}
		if err != nil && strings.HasPrefix(err.Error(), "cannot parse") {
			return nil, errors.Join(err, db.Close())
		}
	}
	return db, nil
}
