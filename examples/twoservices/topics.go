package main

import "github.com/millrace-go/millrace/router"

// The topics are all that the two services have in common.
var (
	orderPlaced    = router.NewTopic[order]("order.placed")
	paymentChanged = router.NewTopic[change]("payment.changed")
)

type order struct {
	ID    string `json:"id"`
	Cents int64  `json:"cents"`
}

// A change takes an order from one state to the next.
type change struct {
	Order string `json:"order"`
	From  string `json:"from"`
	To    string `json:"to"`
}
