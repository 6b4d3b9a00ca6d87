package remoting

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// The bits of a topic's permission.
const (
	Writable = 2
	Readable = 4
)

// A Broker is a master and its replicas.
type Broker struct {
	Cluster string         `json:"cluster"`
	Name    string         `json:"brokerName"`
	Addrs   map[int]string `json:"brokerAddrs"`
}

// Master returns the address that takes writes, or "" while there is none.
func (b Broker) Master() string { return b.Addrs[0] }

// A Share is the part of a topic that one broker has.
type Share struct {
	Broker      string `json:"brokerName"`
	Addr        string `json:"-"` // of the master, or ""
	ReadQueues  int    `json:"readQueueNums"`
	WriteQueues int    `json:"writeQueueNums"`
	Permission  int    `json:"perm"`
}

// The servers' JSON has keys that are numbers without quotes.
var bareKey = regexp.MustCompile(`([{,])(\d+):`)

// query makes a request whose answer has JSON in its body.
func query[T any](ctx context.Context, c *Client, addr string, code int, fields Fields, body []byte) (answer T, err error) {
	response, err := c.Call(ctx, addr, code, fields, body)
	if err != nil {
		return answer, err
	}
	if err := json.Unmarshal(bareKey.ReplaceAll(response.Body, []byte(`$1"$2":`)), &answer); err != nil {
		return answer, fmt.Errorf("%s: read the answer to request %d: %w", addr, code, err)
	}
	return answer, nil
}

// Brokers asks a name server for all its brokers, by name.
func (c *Client) Brokers(ctx context.Context, nameServer string) (map[string]Broker, error) {
	answer, err := query[struct{ BrokerAddrTable map[string]Broker }](ctx, c, nameServer, requestClusters, nil, nil)
	return answer.BrokerAddrTable, err
}

// Route asks a name server which brokers have a topic.
func (c *Client) Route(ctx context.Context, nameServer, topic string) ([]Share, error) {
	answer, err := query[struct {
		BrokerDatas []Broker
		QueueDatas  []Share
	}](ctx, c, nameServer, requestRoute, Fields{"topic": topic}, nil)
	for i, share := range answer.QueueDatas {
		for _, broker := range answer.BrokerDatas {
			if broker.Name == share.Broker {
				answer.QueueDatas[i].Addr = broker.Master()
			}
		}
	}
	return answer.QueueDatas, err
}

// Share asks a broker for its own part of a topic.
func (c *Client) Share(ctx context.Context, broker Broker, topic string) (Share, error) {
	share, err := query[Share](ctx, c, broker.Master(), requestTopicConfig, Fields{"topic": topic}, nil)
	share.Broker, share.Addr = broker.Name, broker.Master()
	return share, err
}

// SaveTopic creates or changes a broker's share of a topic.
func (c *Client) SaveTopic(ctx context.Context, topic string, share Share) error {
	_, err := c.Call(ctx, share.Addr, requestCreateTopic, Fields{
		"topic": topic, "defaultTopic": templateTopic, "topicFilterType": "SINGLE_TAG", "topicSysFlag": "0", "order": "false",
		"readQueueNums": strconv.Itoa(share.ReadQueues), "writeQueueNums": strconv.Itoa(share.WriteQueues), "perm": strconv.Itoa(share.Permission),
	}, nil)
	return err
}

// DeleteTopic deletes a topic from a broker.
func (c *Client) DeleteTopic(ctx context.Context, addr, topic string) error {
	_, err := c.Call(ctx, addr, requestDeleteTopic, Fields{"topic": topic}, nil)
	return err
}

// DeleteRoute makes a name server forget a topic.
func (c *Client) DeleteRoute(ctx context.Context, nameServer, topic string) error {
	_, err := c.Call(ctx, nameServer, requestDeleteRoute, Fields{"topic": topic}, nil)
	return err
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
