package router

import (
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
)

var sqlDrivers = map[string]struct{ name, module, form string }{
	"mysql":    {"mysql", "github.com/go-sql-driver/mysql", "USER:PASSWORD@tcp(HOST:3306)/DATABASE, with the driver's parameters after a ?"},
	"postgres": {"pgx", "github.com/jackc/pgx/v5/stdlib", "postgres://USER:PASSWORD@HOST:5432/DATABASE and " + escapeHint + ", or key=value pairs"},
	"sqlite":   {"sqlite", "modernc.org/sqlite", "a file's path, such as shop.db"},
}

// sqliteNeeds pairs each parameter that Millrace needs with the ways in which a DSN may already set it.
var sqliteNeeds = []struct {
	param string
	set   *regexp.Regexp
}{
	{"_pragma=busy_timeout(10000)", regexp.MustCompile(`(?i)busy_timeout|(^|&)_timeout=`)},
	{"_pragma=journal_mode(WAL)", regexp.MustCompile(`(?i)journal_mode|(^|&)_journal=`)},
	{"_txlock=immediate", regexp.MustCompile(`(^|&)_txlock=`)},
}

// Open returns a pool for the DSN, without connecting yet. The program must import the driver:
// github.com/go-sql-driver/mysql, github.com/jackc/pgx/v5/stdlib or modernc.org/sqlite.
//
// An SQLite DSN gains WAL, a busy timeout and immediate transactions, unless it sets them itself.
func (c DatabaseConfig) Open() (*sql.DB, error) {
	driver, known := sqlDrivers[c.Driver]
	switch {
	case !known:
		return nil, errors.New("open database: driver must be one of mysql (for MariaDB too), postgres, sqlite")
	case !slices.Contains(sql.Drivers(), driver.name):
		return nil, fmt.Errorf("open database: this program has no %s driver: add import _ %q", c.Driver, driver.module)
	case c.DSN == "":
		return nil, fmt.Errorf("open database: dsn is empty: write %s", driver.form)
	}
	dsn, plausible := c.driverDSN()
	// The driver's error is dropped because it quotes the DSN.
	invalid := fmt.Errorf("open database: dsn is not valid for %s: write %s", c.Driver, driver.form)
	if !plausible {
		return nil, invalid
	}
	db, err := sql.Open(driver.name, dsn)
	if err != nil {
		return nil, invalid
	}
	// database/sql keeps only two idle connections, so concurrent handlers would reconnect all the time.
	db.SetMaxIdleConns(64)
	db.SetConnMaxIdleTime(time.Minute)
	return db, nil
}

// driverDSN also screens the DSNs of drivers that parse on first use, where their errors could quote a password.
func (c DatabaseConfig) driverDSN() (dsn string, plausible bool) {
	switch c.Driver {
	case "postgres":
		if !strings.HasPrefix(c.DSN, "postgres://") && !strings.HasPrefix(c.DSN, "postgresql://") {
			return c.DSN, dsnPair.MatchString(c.DSN) && strings.TrimSpace(dsnPair.ReplaceAllString(c.DSN, "")) == ""
		}
		// An @ in a parameter, as in ?user=me@example.com, is no spilt password.
		_, err := url.Parse(c.DSN)
		return c.DSN, err == nil && !passwordSpills(dsnQuery.ReplaceAllString(c.DSN, ""))
	case "sqlite":
		path, query, _ := strings.Cut(c.DSN, "?")
		for _, need := range sqliteNeeds {
			if !need.set.MatchString(query) {
				query += "&" + need.param
			}
		}
		server := strings.Contains(path, "@tcp(") || strings.Contains(path, "://") && !strings.HasPrefix(path, "file:")
		return path + "?" + strings.TrimPrefix(query, "&"), path != "" && !server
	}
	return c.DSN, true
}
