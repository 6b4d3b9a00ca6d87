package router

import (
	"cmp"
	"reflect"

	"github.com/millrace-go/millrace/internal/catalog"
)

// Describe is for packages that build on the router, as contract and saga do.
func (t Topic[T]) Describe() catalog.Message {
	m := catalog.Message{
		Topic: t.name, Event: t.event, Type: reflect.TypeFor[T](), Version: t.version, JSON: t.isJSON(), Sealed: t.sealed, Mistake: t.check(),
	}
	if m.Mistake == nil {
		m.ContentType = t.codec.ContentType()
	}
	for _, upcast := range t.upcasters {
		m.Upcasters = append(m.Upcasters, upcast)
	}
	if t.cloud != nil {
		m.CloudEvents = &catalog.CloudEvents{Source: t.cloud.Source, Type: t.tag(), Structured: t.cloud.Structured}
	}
	return m
}

// Describe is [Topic.Describe] with the answer.
func (q Request[Q, A]) Describe() catalog.Message {
	m, answer := q.topic.Describe(), q.answer.Describe()
	answer.Event, answer.Sealed = m.Event, m.Sealed
	m.Answer, m.Mistake = &answer, q.check()
	return m
}

// answering is the option of a handler that answers the request.
func (q Request[Q, A]) answering(h *handler) { h.types = []catalog.Message{q.Describe()} }

// list puts a handler's messages in the catalog.
func (r *Router) list(h *handler) (err error) {
	c := &r.db().Catalog
	if h.raw {
		h.types = append(h.types, catalog.Message{Topic: h.topic, Version: 1})
	}
	for _, m := range h.types {
		err = cmp.Or(err, c.Add(catalog.Use{Message: m, Role: catalog.Receives, By: h.name, Tags: h.tags}))
		if m.Answer != nil {
			err = cmp.Or(err, c.Add(catalog.Use{Message: *m.Answer, Role: catalog.SendsAnswer, By: h.name, Tags: h.tags}))
		}
	}
	if h.publishTo != "" {
		err = cmp.Or(err, c.Add(catalog.Use{Message: catalog.Message{Topic: h.publishTo, Version: 1}, Role: catalog.Sends}))
	}
	return err
}

// listSent puts in the catalog a topic that a registration shows to be published, with this tag if it has one.
func (t Topic[T]) listSent(r *Router, tag string) error {
	use := catalog.Use{Message: t.Describe(), Role: catalog.Sends}
	if tag != "" {
		use.Tags = []string{tag}
	}
	return r.db().Catalog.Add(use)
}
