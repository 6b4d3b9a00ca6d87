package saga

import (
	"cmp"
	"reflect"

	"github.com/millrace-go/millrace/internal/catalog"
)

// listState puts the state in the service's contract, because a stored state outlives a deploy as a message does.
func (sg *Saga[S]) listState() error {
	m := catalog.Message{Topic: sg.topic(), Type: reflect.TypeFor[S](), Version: sg.state.version, ContentType: "application/json", JSON: true}
	for _, upcast := range sg.state.upcasters {
		m.Upcasters = append(m.Upcasters, upcast)
	}
	return sg.db.Catalog.Add(catalog.Use{Message: m, Role: catalog.KeepsState, By: sg.name})
}

// listStep puts in the catalog what a saga sends for an action, and the reply.
func (a Action[C]) listStep(c *catalog.Catalog, saga string) error {
	return cmp.Or(
		c.Add(catalog.Use{Message: a.do.Describe(), Role: catalog.Sends, By: saga}),
		c.Add(catalog.Use{Message: a.undo.Describe(), Role: catalog.Sends, By: saga}),
		c.Add(catalog.Use{Message: a.do.Describe(), Role: catalog.ReceivesReply, By: saga}),
	)
}

// listReply puts a participant's reply in the catalog. Its handlers add the command and the undo.
func (a Action[C]) listReply(c *catalog.Catalog) error {
	return c.Add(catalog.Use{Message: a.do.Describe(), Role: catalog.SendsReply, By: a.name})
}
