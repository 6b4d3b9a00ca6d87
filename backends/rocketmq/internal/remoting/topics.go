package remoting

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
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

// Share asks a broker for its own part of a topic.
func (c *Client) Share(ctx context.Context, broker Share, topic string) (Share, error) {
	share, err := query[Share](ctx, c, broker.Addr, requestTopicConfig, Fields{"topic": topic}, nil)
	share.Broker, share.Addr = broker.Broker, broker.Addr
	return share, err
}

// SaveTopic creates or changes a broker's share of a topic.
func (c *Client) SaveTopic(ctx context.Context, topic string, share Share) error {
	return c.tell(ctx, share.Addr, requestCreateTopic, Fields{
		"topic": topic, "defaultTopic": templateTopic, "topicFilterType": "SINGLE_TAG", "topicSysFlag": "0", "order": "false",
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
var storeTime = regexp.MustCompile(`"lastUpdateTimestamp":(\d+)`)

// LastStored returns when a broker stored its newest message of a topic, in milliseconds by its own clock, or 0.
func (c *Client) LastStored(ctx context.Context, addr, topic string) (newest int64, err error) {
	response, err := c.Call(ctx, addr, requestTopicStats, Fields{"topic": topic}, nil)
	if err != nil {
		return 0, err
	}
	for _, match := range storeTime.FindAllSubmatch(response.Body, -1) {
		at, err := strconv.ParseInt(string(match[1]), 10, 64)
		if err != nil {
			return 0, err
		}
		newest = max(newest, at)
	}
	return newest, nil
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
