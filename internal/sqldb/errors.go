package sqldb

import (
	"errors"
	"slices"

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

// IsUnwell reports whether the server said that it cannot work now: it is stopping, full or read-only.
// It may still answer a ping.
func IsUnwell(err error) bool {
	if e, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return slices.Contains([]uint16{1021, 1040, 1053, 1114, 1290, 1792, 1836}, e.Number)
	}
	if e, ok := errors.AsType[postgresError](err); ok {
		return slices.Contains([]string{"25006", "53100", "53300", "57P01", "57P02", "57P03"}, e.SQLState())
	}
	if e, ok := errors.AsType[sqliteError](err); ok {
		return e.Code()&0xff == 10 || e.Code()&0xff == 13 // I/O, full
	}
	return false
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

// IsDuplicateColumn reports whether MySQL has added the column already, in a migration that did not finish.
func IsDuplicateColumn(err error) bool {
	e, ok := errors.AsType[*mysql.MySQLError](err)
	return ok && e.Number == 1060
}
