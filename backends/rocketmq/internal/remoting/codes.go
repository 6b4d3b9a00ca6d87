package remoting

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
)

// The codes of requests.
const (
	requestSend          = 10
	requestPull          = 11
	requestOffset        = 14
	requestCommit        = 15
	requestCreateTopic   = 17
	requestBrokerConfig  = 26
	requestOffsetAt      = 29
	requestEndOffset     = 30
	requestFirstOffset   = 31
	requestHeartbeat     = 34
	requestLeave         = 35
	requestMembers       = 38
	noticeMembersChanged = 40
	requestLock          = 41
	requestUnlock        = 42
	requestRoute         = 105
	requestClusters      = 106
	requestSaveGroup     = 200
	requestTopicStats    = 202
	requestDeleteGroup   = 207
	requestDeleteTopic   = 215
	requestDeleteRoute   = 216
	requestGroupsOfTopic = 300
	requestTopicConfig   = 351
	requestGroupConfig   = 352
)

// The codes of answers.
const (
	SystemError    = 1
	UnknownRequest = 3
	IllegalMessage = 13
	NoSuchTopic    = 17
	NoSuchGroup    = 26

	busy           = 2
	flushTimeout   = 10
	noReplica      = 11
	replicaTimeout = 12
	noPermission   = 16
	nothingNew     = 19
	pullAgain      = 20
	offsetMoved    = 21
	noOffset       = 22
)

// The broker sends these without a remark.
var explanations = map[int]string{
	flushTimeout:   "FLUSH_DISK_TIMEOUT: the broker did not write the message to its disk in time",
	noReplica:      "SLAVE_NOT_AVAILABLE: the broker has no replica to copy the message to",
	replicaTimeout: "FLUSH_SLAVE_TIMEOUT: the broker's replica did not confirm the message in time",
}

// Error is a server's answer other than success.
type Error struct {
	Code   int
	Remark string
}

func (e *Error) Error() string {
	if explanation, ok := explanations[e.Code]; ok {
		return explanation
	}
	return fmt.Sprintf("code %d: %s", e.Code, envelope.Text(e.Remark, 400))
}

// Is gives an answer its meaning in the contract of a backend.
func (e *Error) Is(target error) bool {
	return e.Code == noPermission && target == backends.ErrDenied || e.Code == busy && target == backends.ErrFull
}

// isSystemError recognises an answer that has no code of its own.
func isSystemError(err error, remark string) bool {
	answer, ok := errors.AsType[*Error](err)
	return ok && answer.Code == SystemError && strings.Contains(answer.Remark, remark)
}

// HasCode reports whether err is a server's answer with one of the codes.
func HasCode(err error, codes ...int) bool {
	answer, ok := errors.AsType[*Error](err)
	return ok && slices.Contains(codes, answer.Code)
}
