package contract_test

import (
	"testing"

	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/contract"
)

func TestWeCanReadTheShop(t *testing.T) {
	type Order struct {
		ID    string `json:"id"`
		Cents int64  `json:"cents"`
	}
	var Paid = router.NewTopic[Order]("order.paid")

	contract.Reads(t, "../../cmd/demo/asyncapi.yaml", Paid)
}
