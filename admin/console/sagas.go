package console

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/yamlconf"
)

// sagaView is the list of instances, one instance, or a question about either.
type sagaView struct {
	admin.Page[admin.SagaInstance]
	confirmation
	Instance admin.SagaDetail
	Status   admin.Status
}

// Statuses are the tabs of the list.
func (sagaView) Statuses() []admin.SagaStatus {
	return []admin.SagaStatus{admin.SagaStuck, admin.SagaRunning, admin.SagaUndoing, admin.SagaCompleted, admin.SagaUndone}
}

// sagaRequest reads which instances are meant, and what is asked of them.
func (v *visit) sagaRequest() (f admin.SagaFilter, r admin.SagaRequest, err error) {
	f = admin.SagaFilter{Saga: strings.TrimSpace(v.get("saga")), Status: admin.SagaStatus(v.get("status")), ID: v.get("id"), After: v.get("after"), Limit: pageSize}
	r = admin.SagaRequest{Action: admin.SagaAction(strings.ReplaceAll(v.get("do"), "-", "_")), Name: strings.TrimSpace(v.get("name"))}
	if v.number.through != 0 {
		r.Seen = time.UnixMicro(v.number.through)
	}
	if idle := strings.ToLower(strings.TrimSpace(v.get("idle"))); idle != "" {
		if f.Idle, err = yamlconf.ParseDuration(idle); err != nil || f.Idle <= 0 {
			err = problem{http.StatusBadRequest, fmt.Sprintf("idle is %.40q: write a time above 0, such as 90m or 2d", idle)}
		}
	}
	return f, r, err
}

func (v *visit) sagas() (page, error) {
	var s sagaView
	f, _, err := v.sagaRequest()
	if err == nil {
		s.Page, err = v.admin.Sagas(v.ctx, f)
	}
	if err == nil {
		s.Status, err = v.admin.Status(v.ctx)
	}
	return page{template: "sagas", Title: "Sagas", Data: s}, err
}

// saga shows the concerns that can keep the saga's own handler from taking replies, timers and requests.
func (v *visit) saga() (_ page, err error) {
	var s sagaView
	if s.Instance, err = v.admin.Saga(v.ctx, v.get("saga"), v.get("id")); err == nil {
		s.Status, err = v.admin.Status(v.ctx)
	}
	s.Status.Concerns = slices.DeleteFunc(s.Status.Concerns, func(c admin.Concern) bool {
		return c.Handler != s.Instance.Saga && c.Subject != "Service "+s.Status.Service
	})
	return page{template: "saga", Title: s.Instance.Saga + " " + visible(s.Instance.ID), Data: s}, err
}

// askAboutSagas shows whom a request would reach. Its form reaches no instance that changes after that.
func (v *visit) askAboutSagas(c confirmation) (page, error) {
	f, r, err := v.sagaRequest()
	var dry admin.Result
	if err == nil {
		dry, err = v.admin.AskSagas(v.ctx, f, r, admin.Bulk{DryRun: true})
	}
	if f.ID == "" && strings.HasPrefix(c.Back, "sagas") { // the list keeps what was typed
		c.Back = relinked(c.Back, "name", r.Name)
	}
	if statusOf(err) == http.StatusConflict {
		return v.unchanged(c.Back, err)
	}
	s := sagaView{confirmation: c}
	if s.Note, s.Target = dry.Note, link("act", v.r.Form, "through", dry.Through, "rate", ""); err == nil && f.ID != "" {
		s.Instance, err = v.admin.Saga(v.ctx, f.Saga, f.ID)
	}
	return page{template: "saga-confirm", Title: fmt.Sprintf("Ask %s of %s to %s?", plural(dry.Matched, "instance"), f.Saga, r), Data: s}, err
}

// askSagas starts a job on many instances.
func (v *visit) askSagas() (page, error) {
	var job int64
	f, r, err := v.sagaRequest()
	if err == nil {
		_, err = v.admin.As(v.operator).AskSagas(v.ctx, f, r, admin.Bulk{Rate: float64(v.number.rate), Detach: true, Started: func(id int64) { job = id; v.carryOn(id) }})
	}
	return page{redirect: link("job", nil, "job", job, "back", v.back("sagas"))}, err
}

// instanceOf returns the page of the saga instance that an action's target names, or nothing.
func instanceOf(target string) string {
	rest, ofSaga := strings.CutPrefix(target, "saga ")
	saga, rest, _ := strings.Cut(rest, ", instance ")
	quoted, _ := strconv.QuotedPrefix(rest) // Unquote reports the failure
	id, err := strconv.Unquote(quoted)
	if !ofSaga || err != nil {
		return ""
	}
	return link("saga", nil, "saga", saga, "id", id)
}
