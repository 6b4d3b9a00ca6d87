package middleware_test

import (
	"context"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/testenv/teststore"
	"github.com/millrace-go/millrace/middleware"
)

// Promise: One effect per handler.
func TestExternalMessagesShareStatementsButNotOutcomes(t *testing.T) {
	teststore.Each(t, func(t *testing.T, in *teststore.Instance) {
		in.Pool.SetMaxOpenConns(8)
		inbox := must(middleware.NewInbox(in.Store, middleware.InboxConfig{External: true}))
		ids := []string{"a", "A", "a ", `{"a",\}'`, "NULL", "\x00\xff", "$1 {now}"}
		for i := range 100 {
			ids = append(ids, strconv.Itoa(i))
		}
		for _, again := range []bool{false, true} {
			var running sync.WaitGroup
			for i, id := range ids {
				for h, name := range []string{"sms", "mail"} {
					key, failsFirst := middleware.Key{Service: service, Handler: name, Topic: topic, ID: id}, (i+h)%3 == 0
					running.Go(func() {
						ran := false
						duplicate, err := inbox.Once(t.Context(), key, func(context.Context) error {
							if ran = true; failsFirst && !again {
								return errBoom
							}
							return nil
						})
						assert.Equal(t, !again || failsFirst, ran, "%+v", key)
						assert.Equal(t, !ran, duplicate, "%+v", key)
						assert.Equal(t, failsFirst && !again, err != nil, "%+v: %v", key, err)
						assert.Equal(t, err == nil, must(tables.Inbox.Has(t.Context(), in.DB.Pool(), tables.InboxKey(key))), "the record comes before the ack")
					})
				}
			}
			running.Wait()
		}
	})
}
