package router_test

import (
	"fmt"
	"log"

	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

func ExampleTopic_WithCloudEvents() {
	var Paid = router.NewTopic[Order]("order.paid").
		WithCloudEvents(router.CloudEvents{Source: "/shop/orders", Type: "com.shop.order.paid"})

	msg, err := Paid.Message(Order{ID: "1"}, outbox.ID("PAYMENT:1"))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(msg.Metadata["ce_id"], msg.Metadata["ce_source"], msg.Metadata["ce_type"])
	// Output: PAYMENT:1 /shop/orders com.shop.order.paid
}
