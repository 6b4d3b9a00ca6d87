package admin

import (
	"github.com/millrace-go/millrace/internal/admin/alerts"
	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/admin/entries"
	"github.com/millrace-go/millrace/internal/admin/erase"
	"github.com/millrace-go/millrace/internal/admin/fleet"
	"github.com/millrace-go/millrace/internal/admin/handlers"
	"github.com/millrace-go/millrace/internal/admin/jobs"
	"github.com/millrace-go/millrace/internal/admin/messages"
	"github.com/millrace-go/millrace/internal/admin/resend"
	"github.com/millrace-go/millrace/internal/admin/sagas"
	"github.com/millrace-go/millrace/internal/admin/schedules"
	"github.com/millrace-go/millrace/internal/admin/status"
	"github.com/millrace-go/millrace/internal/tables"
)

// What the methods take and return.
//
//nolint:revive // each type is described where it is defined
type (
	Page[T any]     = base.Page[T]
	Config          = base.Config
	Bulk            = base.Bulk
	Result          = base.Result
	Message         = base.Message
	Text            = base.Text
	Presence        = base.Presence
	RunState        = base.RunState
	Run             = base.Run
	Status          = status.Status
	Counts          = status.Counts
	TopicStatus     = status.TopicStatus
	HandlerStatus   = status.HandlerStatus
	OpenBreaker     = status.OpenBreaker
	Backfill        = status.Backfill
	TenantBacklog   = tables.TenantBacklog
	Concern         = status.Concern
	Instance        = status.Instance
	Interval        = status.Interval
	FleetStatus     = status.FleetStatus
	Flow            = status.Flow
	FlowEnd         = status.FlowEnd
	AlertKind       = status.AlertKind
	Alert           = alerts.Alert
	AlertConfig     = alerts.AlertConfig
	State           = messages.State
	Log             = messages.Log
	Outcome         = messages.Outcome
	Failures        = messages.Failures
	Correction      = messages.Correction
	Choices         = messages.Choices
	Summary         = messages.Summary
	Waiting         = messages.Waiting
	WaitingFilter   = messages.WaitingFilter
	Journey         = messages.Journey
	JourneySaga     = messages.JourneySaga
	JourneyStep     = messages.JourneyStep
	Action          = messages.Action
	Selection       = entries.Selection
	Group           = entries.Group
	Detail          = entries.Detail
	PayloadRef      = entries.PayloadRef
	Job             = jobs.Job
	JobState        = jobs.JobState
	JobFailure      = jobs.JobFailure
	Window          = resend.Window
	Gap             = resend.Gap
	Reconciliation  = resend.Reconciliation
	ReconcileConfig = resend.ReconcileConfig
	Pause           = handlers.Pause
	SagaStatus      = sagas.SagaStatus
	SagaFilter      = sagas.SagaFilter
	SagaInstance    = sagas.SagaInstance
	SagaDetail      = sagas.SagaDetail
	SagaStep        = sagas.SagaStep
	SagaTimer       = sagas.SagaTimer
	SagaMessage     = sagas.SagaMessage
	SagaAction      = sagas.SagaAction
	SagaRequest     = sagas.SagaRequest
	SagaCounts      = sagas.SagaCounts
	CronSchedule    = schedules.CronSchedule
	Erasure         = erase.Erasure
	ErasureResult   = erase.ErasureResult
	ErasureItem     = erase.ErasureItem
	Unchecked       = fleet.Unchecked
)

// The values of [State], [RunState], [JobState], [SagaStatus], [SagaAction] and [AlertKind].
const (
	Scheduled         = messages.Scheduled
	Prepared          = messages.Prepared
	Sending           = messages.Sending
	SendFailed        = messages.SendFailed
	Sent              = messages.Sent
	Running           = messages.Running
	Cancelled         = messages.Cancelled
	Consumed          = messages.Consumed
	ConsumeFailed     = messages.ConsumeFailed
	Postponed         = messages.Postponed
	Dead              = messages.Dead
	Compensated       = messages.Compensated
	Discarded         = messages.Discarded
	RolledBack        = messages.RolledBack
	Erased            = messages.Erased
	Skipped           = messages.Skipped
	Refused           = messages.Refused
	RunRunning        = base.RunRunning
	RunStopped        = base.RunStopped
	RunSilent         = base.RunSilent
	RunUnknown        = base.RunUnknown
	JobRunning        = jobs.JobRunning
	JobFinished       = jobs.JobFinished
	JobStopped        = jobs.JobStopped
	SagaRunning       = sagas.SagaRunning
	SagaUndoing       = sagas.SagaUndoing
	SagaStuck         = sagas.SagaStuck
	SagaCompleted     = sagas.SagaCompleted
	SagaGiveUp        = sagas.SagaGiveUp
	SagaFireTimer     = sagas.SagaFireTimer
	SagaRetryUndo     = sagas.SagaRetryUndo
	SagaMarkUndone    = sagas.SagaMarkUndone
	SagaUndone        = sagas.SagaUndone
	AlertPoison       = status.AlertPoison
	AlertUnroutable   = status.AlertUnroutable
	AlertLag          = status.AlertLag
	AlertDegraded     = status.AlertDegraded
	AlertUnresolved   = status.AlertUnresolved
	AlertBreaker      = status.AlertBreaker
	AlertOverdue      = status.AlertOverdue
	AlertDisconnected = status.AlertDisconnected
	AlertNoInstance   = status.AlertNoInstance
	AlertSchedule     = status.AlertSchedule
	AlertMissing      = status.AlertMissing
	AlertRetention    = status.AlertRetention
	AlertSagaStuck    = status.AlertSagaStuck
)

var (
	// ErrNotFound means that there is no such message, handler or poison entry.
	ErrNotFound = base.ErrNotFound
	// ErrRefused means that a request cannot be carried out in the present state. The error says why.
	ErrRefused = base.ErrRefused
)
