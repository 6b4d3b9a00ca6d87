package remoting

import (
	"cmp"
	"context"
	"strconv"
	"time"
)

const (
	holdPull     = 5 * time.Second
	recheckAfter = 100 * time.Millisecond
	pullCount    = 256 // a broker's default settings allow only 32
)

// A Queue is one of the logs that make up a topic.
type Queue struct {
	Topic, Broker, Addr string
	ID                  int
}

func (q Queue) with(fields Fields) Fields {
	fields["topic"], fields["queueId"], fields["bname"] = q.Topic, strconv.Itoa(q.ID), q.Broker
	return fields
}

func (c *Client) offset(ctx context.Context, q Queue, code int, fields Fields) (int64, error) {
	response, err := c.Call(ctx, q.Addr, code, q.with(fields), nil)
	if err != nil {
		return 0, err
	}
	return response.number("offset")
}

// FirstOffset returns the offset of the oldest message that the broker still has.
func (c *Client) FirstOffset(ctx context.Context, q Queue) (int64, error) {
	return c.offset(ctx, q, requestFirstOffset, Fields{})
}

// EndOffset returns the offset that the next message will get.
func (c *Client) EndOffset(ctx context.Context, q Queue) (int64, error) {
	return c.offset(ctx, q, requestEndOffset, Fields{})
}

// FirstAfter returns the offset of the first message that was stored after a time, in milliseconds, but no more than limit.
func (c *Client) FirstAfter(ctx context.Context, q Queue, at, limit int64) (int64, error) {
	search := func() (int64, error) {
		return c.offset(ctx, q, requestOffsetAt, Fields{"timestamp": strconv.FormatInt(at+1, 10)})
	}
	offset, err := search()
	if err == nil && offset >= limit {
		return limit, nil
	}
	if err != nil && !HasCode(err, SystemError) {
		return 0, err
	}
	// In a queue of the type BatchCQ, the search fails if it is empty, and finds the last batch if nothing is newer.
	tails, err := c.Tails(ctx, q.Addr, q.Topic)
	if tail := tails[q.ID]; err != nil || tail.StoredAt <= at {
		return min(tail.End, limit), err
	}
	offset, err = search()
	return min(offset, limit), err
}

// Send appends messages to a queue, all or none. Every status but SEND_OK is an error.
func (c *Client) Send(ctx context.Context, q Queue, messages []*Message) error {
	var body []byte
	fields := q.with(Fields{
		// With RocketMQ's template as the default topic, a wiped broker would make the topic again, with other queues and no group.
		"producerGroup": "millrace", "defaultTopic": q.Topic, "defaultTopicQueueNums": "4",
		"sysFlag": "0", "flag": "0", "bornTimestamp": strconv.FormatInt(time.Now().UnixMilli(), 10),
	})
	if len(messages) == 1 {
		fields["properties"], body = string(messages[0].appendProperties(nil)), messages[0].Body
	} else {
		fields["batch"], fields["properties"] = "true", "WAIT\x01true\x02"
		for _, msg := range messages {
			body = msg.AppendTo(body)
		}
	}
	return c.tell(ctx, q.Addr, requestSend, fields, body)
}

// Pulled is the answer to a pull.
type Pulled struct {
	Records []Record
	// Next is where the next pull starts. With no Records it differs from the offset that was asked for only if that is not in the queue.
	Next int64
	// End is the offset that the queue's next message will get.
	End int64
}

// Pull reads a queue from an offset on. With wait, the broker holds the request for a while if it has nothing new.
func (c *Client) Pull(ctx context.Context, q Queue, group string, offset int64, wait bool) (Pulled, error) {
	if wait {
		// A broker overlooks for up to 5 s a message that arrives just as it begins to hold a pull.
		held, cancel := context.WithCancel(ctx)
		defer cancel()
		defer time.AfterFunc(recheckAfter, func() {
			if end, err := c.EndOffset(held, q); err == nil && end > offset {
				cancel()
			}
		}).Stop()
		if pulled, err := c.pull(held, q, group, offset, true); err == nil || held.Err() == nil {
			return pulled, err
		}
	}
	return c.pull(ctx, q, group, offset, false)
}

func (c *Client) pull(ctx context.Context, q Queue, group string, offset int64, wait bool) (Pulled, error) {
	const mayHold, hasExpression = 2, 4
	flags := hasExpression
	if wait {
		flags |= mayHold
	}
	response, err := c.Call(ctx, q.Addr, requestPull, q.with(Fields{
		"consumerGroup": group, "queueOffset": strconv.FormatInt(offset, 10), "maxMsgNums": strconv.Itoa(pullCount),
		"sysFlag": strconv.Itoa(flags), "commitOffset": "0", "suspendTimeoutMillis": strconv.FormatInt(holdPull.Milliseconds(), 10),
		"subscription": "*", "expressionType": "TAG", "subVersion": "0",
	}), nil)
	if HasCode(err, nothingNew) {
		return Pulled{Next: offset, End: offset}, nil
	}
	if err != nil && !HasCode(err, pullAgain, offsetMoved) {
		return Pulled{}, err
	}
	next, noNext := response.number("nextBeginOffset")
	end, noEnd := response.number("maxOffset")
	records, damaged := ReadRecords(response.Body, offset)
	return Pulled{Records: records, Next: next, End: end}, cmp.Or(noNext, noEnd, damaged)
}
