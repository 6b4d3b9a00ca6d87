package sqldb

import (
	"errors"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"
)

// The PostgreSQL and SQLite drivers are not imported, so their errors are known by their methods.
type (
	postgresError interface {
		error
		SQLState() string
	}
	sqliteError interface {
		error
		Code() int
	}
)

// ErrConflict makes [DB.Tx] start again.
var ErrConflict = errors.New("lost a race with another transaction")

// IsConflict reports whether a transaction failed only because another got in its way.
func IsConflict(err error) bool {
	if e, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return e.Number == 1213 || e.Number == 1205 || e.Number == 1020 // deadlock, lock wait, changed row
	}
	if e, ok := errors.AsType[postgresError](err); ok {
		return e.SQLState() == "40001" || e.SQLState() == "40P01" // serialization, deadlock
	}
	if e, ok := errors.AsType[sqliteError](err); ok {
		return e.Code()&0xff == 5 || e.Code()&0xff == 6 // busy, locked
	}
	return errors.Is(err, ErrConflict)
}

// IsUnwell reports whether the server said that it cannot work now: it is stopping, full or read-only, or its pooler loses statements.
// It may still answer a ping.
func IsUnwell(err error) bool {
	if e, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return slices.Contains([]uint16{1021, 1040, 1053, 1114}, e.Number) || IsReadOnly(err)
	}
	if e, ok := errors.AsType[postgresError](err); ok {
		return slices.Contains([]string{"53100", "53300", "57P01", "57P02", "57P03"}, e.SQLState()) || IsReadOnly(err) || isLostStatement(err)
	}
	if e, ok := errors.AsType[sqliteError](err); ok {
		return e.Code()&0xff == 10 || e.Code()&0xff == 13 // I/O, full
	}
	return false
}

// IsReadOnly reports whether the connection is to a server that takes no writes.
func IsReadOnly(err error) bool {
	if e, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return slices.Contains([]uint16{1290, 1792, 1836, 1874}, e.Number)
	}
	e, ok := errors.AsType[postgresError](err)
	return ok && e.SQLState() == "25006"
}

// isLostStatement reports whether a pooler has passed one of pgx's cached statements to a connection that lacks it, or has it already.
func isLostStatement(err error) bool {
	e, ok := errors.AsType[postgresError](err)
	return ok && (e.SQLState() == "26000" || e.SQLState() == "42P05") && strings.Contains(e.Error(), "stmtcache_")
}

// IsRefusal reports whether the server will always refuse a statement: it lacks a permission, a table or a feature.
func IsRefusal(err error) bool {
	if e, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return slices.Contains([]uint16{1044, 1046, 1054, 1064, 1142, 1143, 1146}, e.Number)
	}
	e, ok := errors.AsType[postgresError](err)
	return ok && (strings.HasPrefix(e.SQLState(), "42") || e.SQLState() == "0A000") && !isLostStatement(err)
}

// IsRejection reports whether a healthy server refused what the transaction had done before this
// statement: it broke a deferred constraint, or carried on after an error.
func IsRejection(err error) bool {
	if IsConflict(err) || IsUnwell(err) {
		return false
	}
	if e, ok := errors.AsType[postgresError](err); ok {
		state := e.SQLState()
		const idleTooLong, tookTooLong = "25P03", "25P04"
		return len(state) == 5 && state != idleTooLong && state != tookTooLong && !slices.Contains([]string{"08", "53", "57", "58", "XX"}, state[:2])
	}
	if e, ok := errors.AsType[sqliteError](err); ok {
		return e.Code()&0xff == 19 // constraint
	}
	return false
}

// IsLockTimeout reports whether a statement gave up waiting for a lock.
func IsLockTimeout(err error) bool {
	if e, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return e.Number == 1205
	}
	e, ok := errors.AsType[postgresError](err)
	return ok && e.SQLState() == "55P03"
}

// IsAlreadyDone reports whether MySQL has added or renamed the statement's column already, in a migration that did not finish.
func IsAlreadyDone(statement string, err error) bool {
	const duplicateColumn, unknownColumn = 1060, 1054
	e, ok := errors.AsType[*mysql.MySQLError](err)
	return ok && (e.Number == duplicateColumn || e.Number == unknownColumn && strings.Contains(statement, "RENAME COLUMN"))
}
