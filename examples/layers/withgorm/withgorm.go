// Package withgorm publishes and handles with GORM.
package withgorm

import (
	"context"
	"database/sql"
	"errors"

	"gorm.io/gorm"

	"github.com/millrace-go/millrace/examples/layers"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

// Tx returns the transaction under a GORM session, to publish in.
func Tx(db *gorm.DB) (outbox.Tx, error) {
	switch tx := db.Statement.ConnPool.(type) {
	case *gorm.PreparedStmtTX:
		return tx.Tx, nil // keeps Millrace's statements out of GORM's cache
	case outbox.Tx:
		return tx, nil
	}
	return nil, errors.New("not in a transaction: publish inside db.Transaction")
}

// In returns a GORM session that runs in a handler's transaction.
func In(ctx context.Context, db *gorm.DB, tx *sql.Tx) *gorm.DB {
	session := db.Session(&gorm.Session{Context: ctx, NewDB: true, SkipDefaultTransaction: true})
	session.Statement.ConnPool = tx
	return session
}

// Pay records a payment and announces it, or does neither.
func Pay(ctx context.Context, r *router.Router, db *gorm.DB, o layers.Order) error {
	return db.WithContext(ctx).Transaction(func(db *gorm.DB) error {
		tx, err := Tx(db)
		if err != nil {
			return err
		}
		if err := layers.Paid.Publish(ctx, r, tx, o); err != nil {
			return err
		}
		return db.Table("payments").Create(&o).Error
	})
}

// Ship returns a handler of [layers.Paid].
func Ship(db *gorm.DB) func(context.Context, *sql.Tx, layers.Order) error {
	return func(ctx context.Context, tx *sql.Tx, o layers.Order) error {
		return In(ctx, db, tx).Table("shipments").Create(&o).Error
	}
}
