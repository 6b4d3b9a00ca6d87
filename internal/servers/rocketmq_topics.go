//go:build unix

package servers

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"strings"
)

// DeleteTopics does what mqadmin's deleteTopic does, to each topic whose name has the prefix. RocketMQ has no other purge.
func (r *RocketMQ) DeleteTopics(ctx context.Context, prefix string) error {
	const listTopics, deleteInBroker, deleteInNameServer = 21, 215, 216
	for _, b := range r.Brokers {
		list, err := askRocketMQ(ctx, b.Addr(), listTopics, "")
		if err != nil {
			return err
		}
		var topics struct{ TopicConfigTable map[string]json.RawMessage }
		if err := json.Unmarshal(list, &topics); err != nil {
			return fmt.Errorf("list the topics of %s: %w", b.Name, err)
		}
		for topic := range topics.TopicConfigTable {
			if !strings.HasPrefix(topic, prefix) {
				continue
			}
			if _, err := askRocketMQ(ctx, b.Addr(), deleteInBroker, topic); err != nil {
				return err
			}
			if _, err := askRocketMQ(ctx, r.Addr(), deleteInNameServer, topic); err != nil {
				return err
			}
		}
	}
	return nil
}

// askRocketMQ returns the body of the answer.
func askRocketMQ(ctx context.Context, addr string, code int, topic string) ([]byte, error) {
	answer, err := exchange(ctx, addr, withLength(fmt.Appendf(nil, `{"code":%d,"language":"GO","extFields":{"topic":%q}}`, code, topic)))
	if err != nil {
		return nil, err
	}
	var header struct {
		Code   int
		Remark string
	}
	end := 4 + binary.BigEndian.Uint32(answer)
	if err := json.Unmarshal(answer[4:end], &header); err != nil {
		return nil, err
	}
	if header.Code != 0 {
		return nil, fmt.Errorf("request %d has failed: %s", code, header.Remark)
	}
	return answer[end:], nil
}
