package console_test

import (
	"net/http"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/admin/console"
)

func ExampleNewFleet() {
	_ = mountFleet // call it with each service's router.Admin, or with admins from admin.New
}

func mountFleet(mux *http.ServeMux, token string, shop, ledger *admin.Admin) error {
	fleet, err := admin.NewFleet(shop, ledger)
	if err != nil {
		return err
	}
	web, err := console.NewFleet(fleet, console.Config{Token: token})
	if err != nil {
		return err
	}
	mux.Handle("/ops/millrace/", web)
	return nil
}
