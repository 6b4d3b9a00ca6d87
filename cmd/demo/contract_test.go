package main

import (
	"testing"
	"time"

	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/router/contract"
	"github.com/millrace-go/millrace/router/routertest"
)

func TestContract(t *testing.T) {
	h := routertest.New(t, router.Config{Service: "shop"})
	s := &shop{router: h.Router, paymentTimeout: time.Minute}
	s.register()

	contract.Check(t, "asyncapi.yaml", h.Router, orderPlaced, paymentReceived, orderPaid)
}
