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
	requestTimeSpans     = 303
	requestTopicConfig   = 351
	requestGroupConfig   = 352
)

// The codes of answers.
const (
	SystemError    = 1
	IllegalMessage = 13
	NoSuchTopic    = 17
	NoSuchGroup    = 26

	busy           = 2
	unknownRequest = 3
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

// A broker that denies a request names the topic or the group, but not the permission of ACL 2 that it wanted.
var permissions = map[string][]int{
	"Pub":    {requestSend},
	"Sub":    {requestPull, requestOffset, requestCommit, requestLeave, requestMembers, requestLock, requestUnlock},
	"Get":    {requestOffsetAt, requestEndOffset, requestFirstOffset, requestTopicStats, requestGroupsOfTopic, requestTimeSpans, requestTopicConfig, requestGroupConfig},
	"Create": {requestCreateTopic},
	"Delete": {requestDeleteGroup, requestDeleteTopic},
}

// ErrUnsupported means that the server is no name server or broker of a version that Millrace can use.
var ErrUnsupported = errors.New("the URL must lead to a name server of RocketMQ 5.1.1 or later, and not to a broker, a proxy or an older version")

// Error is a server's answer other than success.
type Error struct {
	Code    int
	Remark  string
	request int
}

func (e *Error) Error() string {
	if explanation, ok := explanations[e.Code]; ok {
		return explanation
	}
	text := fmt.Sprintf("code %d: %s", e.Code, envelope.Text(e.Remark, 400))
	if e.Code == unknownRequest {
		return fmt.Sprintf("%v: %s", ErrUnsupported, text)
	}
	for permission, requests := range permissions {
		if e.Code == noPermission && strings.Contains(e.Remark, "no permission to access") && slices.Contains(requests, e.request) {
			return fmt.Sprintf("the user needs the permission %s: %s", permission, text)
		}
	}
	return text
}

// Is gives an answer its meaning in the contract of a backend.
func (e *Error) Is(target error) bool {
	switch e.Code {
	case noPermission:
		return target == backends.ErrDenied
	case unknownRequest: // it is not a message's fault
		return target == backends.ErrDenied || target == ErrUnsupported
	}
	return e.Code == busy && target == backends.ErrFull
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
