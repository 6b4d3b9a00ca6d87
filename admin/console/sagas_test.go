package console_test

import (
	"context"
	"database/sql"
	"fmt"
	"html"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/admin/console"
	"github.com/millrace-go/millrace/router"
	"github.com/millrace-go/millrace/saga"
)

var placed = router.NewTopic[string]("order.placed")

// checkout waits for a payment, unless the order's id begins with "bad". Then it fails, and its refund is refused until the shop is fixed.
func checkout(s *site) {
	same := func(id string) string { return id }
	sg := saga.New[string](s.Instance, "checkout")
	saga.Start(sg, placed, same, func(_ context.Context, i *saga.Instance[string], id string) error {
		if i.State = id; !strings.HasPrefix(id, "bad") {
			i.Skip("reserve")
			i.Skip("charge")
		} else {
			i.Skip("payment")
		}
		return nil
	})
	saga.Wait(sg, "payment", time.Hour)
	for _, name := range []string{"reserve", "charge", "ship"} {
		step := saga.NewAction(name, router.NewTopic[string](name), router.NewTopic[string]("un"+name))
		saga.Step(sg, step, time.Hour, same)
		step.Handle(s.Instance, func(context.Context, *sql.Tx, *string) error {
			if name == "ship" {
				return saga.Refuse("no such street")
			}
			return nil
		}, func(context.Context, *sql.Tx, string) error {
			if name == "charge" && !s.Fixed.Load() {
				return saga.Refuse("the <b>card</b> is closed")
			}
			return nil
		})
	}
}

func (s *site) place(stuck, running int64, ids ...string) {
	s.Helper()
	for _, id := range ids {
		_, err := placed.Send(s.Context(), s.Instance, id)
		require.NoError(s, err)
	}
	s.AwaitStatus(s.Instance, "the instances", func(status admin.Status) bool {
		return len(status.Sagas) == 1 && status.Sagas[0].Stuck == stuck && status.Sagas[0].Running == running
	})
}

func TestAStuckSagaIsFoundAndItsUndoRetried(t *testing.T) {
	s := newSite(t, console.Config{}, checkout)
	assert.Contains(t, s.get("sagas").text(), "No saga has an instance.")
	s.place(1, 1, "bad-1", "good-1")

	list := s.get(s.address(s.get(""), "status=stuck"))
	assert.Contains(t, list.text(), "bad-1 the undo was refused: the <b>card</b> is closed checkout stuck charge")
	assert.NotContains(t, list.text(), "good-1")
	address := s.address(list, "saga?")
	instance := s.get(address)
	assert.Regexp(t, `ship was refused: no such street Retry the undo Mark as undone .* reserve done 0 charge the undo .* stuck 1 ship refused .* "bad-1"`, instance.text())
	waiting := s.get("saga?saga=checkout&id=good-1")
	assert.Regexp(t, "deadline of payment in (59m|1h)", waiting.text())
	links := regexp.MustCompile(`href="(message\?[^"]*)"`).FindAllStringSubmatch(instance.html+waiting.html, -1)
	assert.Len(t, links, 11, "two starts, three commands, an undo, four replies and a timer")
	for _, found := range links {
		s.get(html.UnescapeString(found[1]))
	}

	s.Fixed.Store(true)
	s.post("act?do=pause&handler=checkout")
	assert.Contains(t, s.get(address).text(), "checkout is paused, by")
	assert.Regexp(t, `class="node bad">\s*<a [^>]*>shop/<wbr>checkout</a>`, s.get("map").html)
	s.post("act?do=resume&handler=checkout")
	retry := s.address(list, "do=retry-undo")
	after := s.post(retry)
	assert.Contains(t, after.text(), "Sent the request to retry the undo of charge (checkout bad-1).")
	assert.Contains(t, after.html, `name="status" value="stuck"`, "the filter is kept")
	s.awaitText(address, "Status undone")
	assert.Contains(t, s.post(retry).text(), `Nothing was changed: instance "bad-1" of saga checkout is undone, and not stuck.`)

	audit := s.get("audit")
	assert.Equal(t, 1, strings.Count(audit.text(), "retried an undo"))
	assert.Equal(t, address, s.address(audit, "saga?"))
}

func TestMarkingAStepUndoneIsConfirmed(t *testing.T) {
	const id = `bad <img src=x> "&', step #1`
	s := newSite(t, console.Config{}, checkout)
	s.place(1, 0, id)
	address := "saga?" + url.Values{"saga": {"checkout"}, "id": {id}}.Encode()
	ask := s.address(s.get(address), "do=mark-undone")

	s.base = s.mount(console.Config{ReadOnly: true})
	assert.NotContains(t, s.get(address).html+s.get("sagas").html, "do=")
	assert.Equal(t, http.StatusForbidden, s.do(http.MethodGet, ask, nil).status)

	s.fleet(console.Config{})
	s.get(s.address(s.get(""), "@shop/sagas?saga=checkout&status=stuck"))
	s.base += "@shop/"
	question := s.get(ask)
	assert.Regexp(t, "Ask 1 instance of checkout to mark charge as undone.*cannot be undone.*reserve done charge stuck", question.text())
	done := s.post(s.address(question, "act?"))
	assert.Contains(t, done.text(), "Sent the request to mark charge as undone (checkout "+id+").")
	ended := s.awaitText(address, "Status undone")
	assert.Contains(t, ended.text(), "the undo of charge was done by hand")
	assert.Contains(t, s.get(ask).text(), "is undone, and not stuck.")
	assert.Equal(t, address, s.address(s.get("audit"), "saga?"))
	assert.NotRegexp(t, "<img src=x|<b>card", question.html+done.html+ended.html+s.get("sagas").html)
}

func TestSagasAreFilteredAndPaged(t *testing.T) {
	s := newSite(t, console.Config{}, checkout)
	var ids []string
	for i := range 52 {
		ids = append(ids, fmt.Sprint("good-", i))
	}
	s.place(0, 52, ids...)
	s.Stored().MakeSagaIdle("good-7")
	rows := func(a answer) int { return strings.Count(a.html, `href="saga?`) }

	first := s.get("sagas?status=running")
	assert.Equal(t, 50, rows(first))
	assert.Equal(t, 2, rows(s.get(s.address(first, "after="))))
	for _, filter := range []string{"idle=2d", "id=+good-7+", "saga=+CHECKOUT&id=good-7&status=running&idle=1h"} {
		found := s.get("sagas?" + filter)
		assert.Equal(t, 1, rows(found), filter)
		assert.Contains(t, found.text(), "good-7 checkout running payment", filter)
	}
	for _, filter := range []string{"saga=%FF%00", "status=stuck", "id=good", "id=good-7&status=undone", "id=good-8&idle=1h"} {
		assert.Contains(t, s.get("sagas?"+filter).html, `No match.</strong><a href="sagas">Clear the filter`, filter)
	}
	for page, says := range map[string]string{
		"sagas?idle=2": "such as 90m or 2d", "sagas?status=odd": "not the status of a saga", "sagas?after=x": "does not name a page", "saga?saga=checkout&id=x": "has no instance",
	} {
		a := s.do(http.MethodGet, page, nil)
		assert.Equal(t, 4, a.status/100, page)
		assert.Contains(t, a.text(), says)
	}
}

func TestManyInstancesAreGivenUpAsTheyWereShown(t *testing.T) {
	s := newSite(t, console.Config{}, checkout)
	s.place(1, 2, "bad-1", "good-1", "good-2")
	assert.Contains(t, s.get("confirm?do=fire-timer&saga=checkout").text(), "Nothing was changed: name the timer to fire")
	refused := s.get("confirm?do=give-up&saga=checkout&name=ship&back=" + url.QueryEscape("sagas?saga=checkout"))
	assert.Contains(t, refused.text(), "Nothing was changed: no instance")
	assert.Contains(t, refused.html, `value="ship"`, "a refusal keeps the form")
	question := s.get("confirm?do=give-up&saga=checkout")
	assert.Regexp(t, `Ask 2 instances of checkout to give up and undo\?.*2 running at step payment`, question.text())
	assert.Contains(t, s.do(http.MethodPost, s.address(question, "act?"), url.Values{"rate": {"1e3"}}).html, `value="1e3"`, "a refusal keeps the form")
	s.place(1, 3, "good-3")

	assert.Contains(t, s.post(s.address(question, "act?")).text(), "Job 1: give up 2 instances")
	s.awaitText("job?job=1", "Finished: 2 carried out, 0 failed, 0 still waiting")
	assert.Contains(t, s.get("saga?saga=checkout&id=good-3").text(), "Status running")
	assert.Equal(t, http.StatusConflict, s.do(http.MethodPost, s.address(question, "act?"), nil).status)
	assert.Regexp(t, `gave up .*saga checkout: give up and undo \(2 running at step payment\)`, s.get("audit").text())
}
