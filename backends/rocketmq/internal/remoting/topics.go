package remoting

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The bits of a topic's permission.
const (
	Writable = 2
	Readable = 4
)

// A Share is a broker, and the part of a topic that it has.
type Share struct {
	Cluster     string         `json:"cluster"`
	Broker      string         `json:"brokerName"`
	Addrs       map[int]string `json:"brokerAddrs"` // the master is 0, and the others are its replicas
	Addr        string         `json:"-"`           // of the master, which takes the writes, or "" while there is none
	ReadQueues  int            `json:"readQueueNums"`
	WriteQueues int            `json:"writeQueueNums"`
	Permission  int            `json:"perm"`
	Lost        bool           `json:"-"` // the broker answers, and no longer has the topic
}

// Brokers asks a name server for all its brokers, in the order of their names.
func (c *Client) Brokers(ctx context.Context, nameServer string) (brokers []Share, _ error) {
	answer, err := query[struct{ BrokerAddrTable map[string]Share }](ctx, c, nameServer, requestClusters, nil, nil)
	for _, name := range slices.Sorted(maps.Keys(answer.BrokerAddrTable)) {
		broker := answer.BrokerAddrTable[name]
		brokers = append(brokers, Share{Cluster: broker.Cluster, Broker: broker.Broker, Addr: broker.Addrs[0]})
	}
	return brokers, err
}

// Route asks a name server which brokers have a topic.
func (c *Client) Route(ctx context.Context, nameServer, topic string) ([]Share, error) {
	answer, err := query[struct{ BrokerDatas, QueueDatas []Share }](ctx, c, nameServer, requestRoute, Fields{"topic": topic}, nil)
	for i, share := range answer.QueueDatas {
		for _, broker := range answer.BrokerDatas {
			if broker.Broker == share.Broker {
				answer.QueueDatas[i].Addr = broker.Addrs[0]
			}
		}
	}
	return answer.QueueDatas, err
}

// oldestVersion is 5.1.1. Before it, a search by time finds the nearest message, so a consumer could skip or repeat some.
const oldestVersion = 435

// Share asks a broker for its own part of a topic. If it has none, it returns broker as Lost.
func (c *Client) Share(ctx context.Context, broker Share, topic string) (Share, error) {
	response, err := c.Call(ctx, broker.Addr, requestTopicConfig, Fields{"topic": topic}, nil)
	broker.Lost = HasCode(err, NoSuchTopic)
	switch {
	case response != nil && response.Version > 0 && response.Version < oldestVersion:
		return broker, fmt.Errorf("broker %q is too old: %w", broker.Broker, ErrUnsupported)
	case broker.Lost:
		return broker, nil
	case err == nil:
		err = json.Unmarshal(quoteKeys(response.Body), &broker)
	}
	return broker, err
}

// SaveTopic creates or changes a broker's share of a topic.
func (c *Client) SaveTopic(ctx context.Context, topic string, share Share) error {
	return c.tell(ctx, share.Addr, requestCreateTopic, Fields{
		"topic": topic, "defaultTopic": "TBW102", "topicFilterType": "SINGLE_TAG", "topicSysFlag": "0", "order": "false",
		"readQueueNums": strconv.Itoa(share.ReadQueues), "writeQueueNums": strconv.Itoa(share.WriteQueues), "perm": strconv.Itoa(share.Permission),
	}, nil)
}

// DeleteTopic deletes a topic from a broker.
func (c *Client) DeleteTopic(ctx context.Context, addr, topic string) error {
	return c.tell(ctx, addr, requestDeleteTopic, Fields{"topic": topic}, nil)
}

// DeleteRoute makes a name server forget a topic.
func (c *Client) DeleteRoute(ctx context.Context, nameServer, topic string) error {
	return c.tell(ctx, nameServer, requestDeleteRoute, Fields{"topic": topic}, nil)
}

// The statistics are not JSON, because their keys are objects.
var queueStats = regexp.MustCompile(`(\{[^{}]*\}):(\{[^{}]*\})`)

// A Tail is where a queue ends.
type Tail struct {
	// End is the offset that the next message will get.
	End int64 `json:"maxOffset"`
	// StoredAt is when the broker stored the newest message, in milliseconds by its own clock. It is below 1 if there is none.
	StoredAt int64 `json:"lastUpdateTimestamp"`
}

// Tails returns the tail of each queue that a broker has of a topic, by the queue's id.
func (c *Client) Tails(ctx context.Context, addr, topic string) (map[int]Tail, error) {
	response, err := c.Call(ctx, addr, requestTopicStats, Fields{"topic": topic}, nil)
	if err != nil {
		return nil, err
	}
	tails := map[int]Tail{}
	for _, match := range queueStats.FindAllSubmatch(response.Body, -1) {
		var queue struct{ QueueID int }
		var tail Tail
		if err := cmp.Or(json.Unmarshal(match[1], &queue), json.Unmarshal(match[2], &tail)); err != nil {
			return nil, fmt.Errorf("%s: read the statistics of topic %q: %w", addr, topic, err)
		}
		tails[queue.QueueID] = tail
	}
	if len(tails) == 0 {
		return nil, fmt.Errorf("%s: the statistics of topic %q name no queue", addr, topic)
	}
	return tails, nil
}

// Delay returns how long a group's oldest unread message has waited on a broker, or 0 if there is none.
func (c *Client) Delay(ctx context.Context, addr, topic, group string) (longest time.Duration, _ error) {
	type span struct{ MinTimeStamp, DelayTime int64 }
	answer, err := query[struct{ ConsumeTimeSpanSet []span }](ctx, c, addr, requestTimeSpans, Fields{"topic": topic, "group": group}, nil)
	for _, queue := range answer.ConsumeTimeSpanSet {
		if queue.MinTimeStamp > 0 { // for a message that it has deleted, the broker counts from 1970
			longest = max(longest, min(time.Duration(queue.DelayTime)*time.Millisecond, time.Since(time.UnixMilli(queue.MinTimeStamp))))
		}
	}
	return longest, err
}

// BrokerConfig returns a broker's settings.
func (c *Client) BrokerConfig(ctx context.Context, addr string) (Fields, error) {
	response, err := c.Call(ctx, addr, requestBrokerConfig, nil, nil)
	if err != nil {
		return nil, err
	}
	settings := Fields{}
	for line := range strings.Lines(string(response.Body)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		settings[name] = value
	}
	return settings, nil
}
