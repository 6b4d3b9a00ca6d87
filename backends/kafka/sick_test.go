//go:build brokers

package kafka

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/sicktest"
)

// twoNodes is a connection to the one broker. It tells the client that partition 1 of each topic is on a second node.
type twoNodes struct {
	net.Conn
	second   netip.AddrPort
	versions sync.Map // of the requests for metadata, by their ids
	unread   []byte
}

func (c *twoNodes) Write(request []byte) (int, error) {
	if kmsg.Key(binary.BigEndian.Uint16(request[4:])) == kmsg.Metadata {
		c.versions.Store(string(request[8:12]), int16(binary.BigEndian.Uint16(request[6:])))
	}
	return c.Conn.Write(request)
}

func (c *twoNodes) Read(p []byte) (int, error) {
	if len(c.unread) == 0 {
		var size uint32
		if err := binary.Read(c.Conn, binary.BigEndian, &size); err != nil {
			return 0, err
		}
		frame := make([]byte, size)
		if _, err := io.ReadFull(c.Conn, frame); err != nil {
			return 0, err
		}
		if version, ok := c.versions.Load(string(frame[:4])); ok {
			const header = 5
			response := kmsg.MetadataResponse{Version: version.(int16)}
			if err := response.ReadFrom(frame[header:]); err != nil {
				return 0, err
			}
			response.Brokers = append(response.Brokers, kmsg.MetadataResponseBroker{NodeID: 2, Host: c.second.Addr().String(), Port: int32(c.second.Port())})
			for _, topic := range response.Topics {
				for i := range topic.Partitions {
					if p := &topic.Partitions[i]; p.Partition == 1 {
						p.Leader = 2
					}
				}
			}
			frame = response.AppendTo(slices.Clone(frame[:header]))
		}
		c.unread = append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...)
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

// keyOf returns keys that belong to one of two partitions.
func keyOf(partition int) func(int) string {
	return func(n int) string {
		for key := strconv.Itoa(n); ; key += "+" {
			if kgo.StickyKeyPartitioner(nil).ForTopic("").Partition(&kgo.Record{Key: []byte(key)}, 2) == partition {
				return key
			}
		}
	}
}

// Promise: Trouble stays where it is.
func TestAFrozenBrokerDelaysOnlyItsPartitions(t *testing.T) {
	f := newFixture(t)
	split, splitTopic := f.consume(f.declared(func(s *backends.Settings) { s.Partitions = 2 })), f.sub.Topic
	f.sub.Topic, f.sub.Handler = f.sub.Topic+"-whole", "whole"
	whole := f.consume(f.declared())

	b, link := f.open(), testenv.NewLink(t, strings.TrimPrefix(f.url, "kafka://"))
	b.options = append(b.options, kgo.Dialer(func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		return &twoNodes{Conn: conn, second: netip.MustParseAddrPort(link.Addr())}, err
	}))
	warm := f.batch("whole", "split")
	warm[1].Topic = splitTopic
	require.Equal(t, []error{nil, nil}, b.Send(t.Context(), warm))
	link.Stall()
	sicktest.Run(t, b, link.Heal,
		sicktest.Place{Topic: splitTopic, Key: keyOf(1), Arrivals: split.messages},
		sicktest.Place{Topic: splitTopic, Key: func(int) string { return keyOf(0)(0) }, Arrivals: split.messages},
		sicktest.Place{Topic: splitTopic, Key: func(int) string { return "" }, Arrivals: split.messages},
		sicktest.Place{Topic: f.sub.Topic, Key: strconv.Itoa, Arrivals: whole.messages})
}
