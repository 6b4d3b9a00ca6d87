package console

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/yamlconf"
)

type sagaList struct {
	admin.Page[admin.SagaInstance]
	Counts   []admin.SagaCounts
	Statuses []admin.SagaStatus
}

func (v *visit) sagas() (page, error) {
	f := admin.SagaFilter{Saga: strings.TrimSpace(v.get("saga")), Status: admin.SagaStatus(v.get("status")), After: v.get("after"), Limit: pageSize}
	if strings.TrimSpace(v.get("id")) != "" {
		f.ID = v.get("id")
	}
	if idle := strings.ToLower(strings.TrimSpace(v.get("idle"))); idle != "" {
		var err error
		if f.Idle, err = yamlconf.ParseDuration(idle); err != nil || f.Idle <= 0 {
			return page{}, problem{http.StatusBadRequest, fmt.Sprintf("idle is %.40q: write a time above 0, such as 90m or 2d", idle)}
		}
	}
	found, err := v.admin.Sagas(v.ctx, f)
	if err != nil {
		return page{}, err
	}
	status, err := v.admin.Status(v.ctx)
	statuses := []admin.SagaStatus{admin.SagaStuck, admin.SagaRunning, admin.SagaUndoing, admin.SagaCompleted, admin.SagaUndone}
	return page{template: "sagas", Title: "Sagas", Data: sagaList{found, status.Sagas, statuses}}, err
}

type sagaView struct {
	admin.SagaDetail
	Presence admin.Presence
	// Concerns can keep the saga's own handler from taking replies, timers and an operator's requests.
	Concerns []admin.Concern
}

// Body is the application's state, ready to show.
func (s sagaView) Body() body { return bodyOf(admin.Text(s.State)) }

func (v *visit) saga() (page, error) {
	detail, err := v.admin.Saga(v.ctx, v.get("saga"), v.get("id"))
	if err != nil {
		return page{}, err
	}
	status, err := v.admin.Status(v.ctx)
	concerns := slices.DeleteFunc(status.Concerns, func(c admin.Concern) bool { return c.Handler != detail.Saga && c.Subject != "Service "+status.Service })
	return page{template: "saga", Title: detail.Saga + " " + visible(detail.ID), Data: sagaView{detail, status.Presence, concerns}}, err
}

// StepButtons returns the actions on a step, which has none unless it is stuck.
func (p page) StepButtons(saga, id, step string, stuck bool) []button {
	if p.ReadOnly || !stuck {
		return nil
	}
	to := func(page, do string) string {
		return link(page, nil, "do", do, "saga", saga, "id", id, "step", step, "back", p.Here)
	}
	return []button{{"Retry the undo", "", to("act", "retry-undo"), true}, {"Mark as undone", "danger", to("confirm", "mark-undone"), false}}
}

type stepQuestion struct {
	confirmation
	Instance sagaView
	Step     string
}

func (v *visit) askAboutStep(c confirmation) (page, error) {
	detail, err := v.admin.Saga(v.ctx, v.get("saga"), v.get("id"))
	if err != nil {
		return page{}, err
	}
	step := v.get("step")
	if !slices.ContainsFunc(detail.Steps, func(s admin.SagaStep) bool { return s.Name == step && s.Status == string(admin.SagaStuck) }) {
		subject, _ := v.subject(c.action)
		return v.announce(c.Back, notice{Tone: "warn", Text: "Nothing was changed: " + subject + " is not stuck."})
	}
	return page{template: "saga-confirm", Title: "Mark step " + step + " as undone?", Data: stepQuestion{c, sagaView{SagaDetail: detail}, step}}, nil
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
