// Package layers holds what the database recipes below it share. In each recipe, Pay records a payment
// and publishes [Paid] in one transaction, and Ship handles it. See docs/databases.md.
package layers

import "github.com/millrace-go/millrace/router"

// Order is a row of the tables payments and shipments, and the message too.
type Order struct {
	ID    int64 `json:"id"`
	Cents int64 `json:"cents"`
}

// Paid announces a payment.
var Paid = router.NewTopic[Order]("order.paid")
