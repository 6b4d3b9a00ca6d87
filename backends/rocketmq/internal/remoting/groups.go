package remoting

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
)

// HasGroup reports whether the topic of a queue has a consumer group on that queue's broker.
func (c *Client) HasGroup(ctx context.Context, q Queue) (bool, error) {
	answer, err := query[struct{ GroupList []string }](ctx, c, q.Addr, requestGroupsOfTopic, Fields{"topic": q.Topic}, nil)
	if len(answer.GroupList) == 1 && answer.GroupList[0] == q.Topic {
		// Once a topic has had a consumer, RocketMQ 5.3.3 lists the topic's own name as a group until it restarts.
		offset, err := c.Offset(ctx, q, q.Topic)
		if HasCode(err, noPermission) { // on a group of that name
			return false, nil
		}
		return err == nil && offset >= 0, err
	}
	return len(answer.GroupList) > 0, err
}

// GroupConfig is a group's settings. The broker writes them to its disk at once, unlike offsets.
type GroupConfig map[string]json.RawMessage

type registration struct {
	Topic      string `json:"topic"`
	Type       string `json:"expressionType"`
	Expression string `json:"expression"`
	Since      int64  `json:"version"` // RocketMQ's own clients put a time here too
}

// Since returns the time that [Client.SaveGroup] has stored for a topic, or 0.
func (g GroupConfig) Since(topic string) int64 {
	var registrations []registration
	_ = json.Unmarshal(g["subscriptionDataSet"], &registrations) // the field may be missing
	for _, r := range registrations {
		if r.Topic == topic {
			return r.Since
		}
	}
	return 0
}

// Group returns a group's settings, or nil if it does not exist. A broker with autoCreateSubscriptionGroup may create it.
func (c *Client) Group(ctx context.Context, addr, group string) (GroupConfig, error) {
	config, err := query[GroupConfig](ctx, c, addr, requestGroupConfig, Fields{"group": group}, nil)
	if HasCode(err, NoSuchGroup) || isSystemError(err, "No group") {
		return nil, nil
	}
	return config, err
}

// SaveGroup creates a group or keeps its settings, and stores the time from which it collects a topic.
func (c *Client) SaveGroup(ctx context.Context, addr, group string, settings GroupConfig, topic string, since int64) error {
	config := GroupConfig{}
	for name, value := range settings {
		if name != "attributes" { // the broker reads these as changes, and keeps what is not named
			config[name] = value
		}
	}
	config["groupName"], _ = json.Marshal(group)
	config["subscriptionDataSet"], _ = json.Marshal([]registration{{topic, "TAG", "*", since}})
	body, err := json.Marshal(config)
	if err != nil {
		return err
	}
	return c.tell(ctx, addr, requestSaveGroup, nil, body)
}

// DeleteGroup deletes a group and its offsets.
func (c *Client) DeleteGroup(ctx context.Context, addr, group string) error {
	return c.tell(ctx, addr, requestDeleteGroup, Fields{"groupName": group, "cleanOffset": "true"}, nil)
}

// Ping makes a heartbeat that joins nothing.
func (c *Client) Ping(ctx context.Context, addr string) error {
	return c.tell(ctx, addr, requestHeartbeat, nil, []byte(`{"clientID":"millrace"}`))
}

// Join makes this connection a member of a group, until it closes or has not joined again for two minutes.
// The names must need no escapes in JSON.
func (c *Client) Join(ctx context.Context, addr, group, member, topic string) error {
	return c.tell(ctx, addr, requestHeartbeat, nil, fmt.Appendf(nil, `{"clientID":%q,"consumerDataSet":[{"groupName":%q,
		"consumeType":"CONSUME_ACTIVELY","messageModel":"CLUSTERING","consumeFromWhere":"CONSUME_FROM_FIRST_OFFSET",
		"subscriptionDataSet":[{"topic":%q,"subString":"*","expressionType":"TAG","subVersion":0}]}]}`, member, group, topic))
}

// Leave undoes [Client.Join].
func (c *Client) Leave(ctx context.Context, addr, group, member string) error {
	return c.tell(ctx, addr, requestLeave, Fields{"clientID": member, "consumerGroup": group}, nil)
}

// Members returns the ids of a group's connected consumers.
func (c *Client) Members(ctx context.Context, addr, group string) ([]string, error) {
	answer, err := query[struct{ ConsumerIDList []string }](ctx, c, addr, requestMembers, Fields{"consumerGroup": group}, nil)
	if isSystemError(err, "no consumer") {
		return nil, nil
	}
	return answer.ConsumerIDList, err
}

// Lock takes or renews a member's lock on a queue, which lasts 60 s. It reports false if another member has it.
func (c *Client) Lock(ctx context.Context, q Queue, group, member string) (bool, error) {
	answer, err := query[struct{ LockOKMQSet []struct{} }](ctx, c, q.Addr, requestLock, nil, lockBody(q, group, member))
	return len(answer.LockOKMQSet) > 0, err
}

// Unlock gives up a lock, if the member has it.
func (c *Client) Unlock(ctx context.Context, q Queue, group, member string) error {
	return c.tell(ctx, q.Addr, requestUnlock, nil, lockBody(q, group, member))
}

func lockBody(q Queue, group, member string) []byte {
	return fmt.Appendf(nil, `{"consumerGroup":%q,"clientId":%q,"mqSet":[{"topic":%q,"brokerName":%q,"queueId":%d}]}`, group, member, q.Topic, q.Broker, q.ID)
}

// Offset returns a group's committed offset, or -1 if it has none.
func (c *Client) Offset(ctx context.Context, q Queue, group string) (int64, error) {
	offset, err := c.offset(ctx, q, requestOffset, Fields{"consumerGroup": group, "setZeroIfNotFound": "false"})
	if HasCode(err, noOffset, NoSuchGroup) {
		return -1, nil
	}
	return offset, err
}

// Commit stores a group's offset, and waits for the broker's answer.
func (c *Client) Commit(ctx context.Context, q Queue, group string, offset int64) error {
	return c.tell(ctx, q.Addr, requestCommit, q.with(Fields{"consumerGroup": group, "commitOffset": strconv.FormatInt(offset, 10)}), nil)
}
