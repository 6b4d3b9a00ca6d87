//go:build brokers

package kafka

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/testenv"
)

// fixture is one test's subscription, with a client that is not Millrace's. Its topics have one partition.
type fixture struct {
	testing.TB
	url   string
	sub   backends.Subscription
	group string
	raw   *kgo.Client
	admin *kadm.Client

	mu     sync.Mutex
	logged bytes.Buffer
	opened []*backend
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	return fixtureOn(t, testenv.KafkaURL(t))
}

func fixtureOn(t testing.TB, url string) *fixture {
	f := &fixture{TB: t, url: url}
	f.sub = backends.Subscription{Service: testenv.Name(t, "shop"), Handler: "ledger", Topic: testenv.Name(t, "paid")}
	f.group = f.sub.Service + "/ledger"
	f.raw = f.client(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	f.admin = kadm.NewClient(f.raw)
	t.Cleanup(func() {
		topics := map[string]bool{f.sub.Topic: true}
		for _, b := range f.opened {
			assert.NoError(t, b.Close())
			for topic := range b.routes.Range {
				topics[topic.(string)] = true
			}
		}
		delete(topics, backupTopic)
		ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
		defer cancel()
		_, _ = f.admin.DeleteTopics(ctx, slices.Collect(maps.Keys(topics))...) // some were never made
		if t.Failed() {
			t.Log(f.log())
		}
	})
	return f
}

func (f *fixture) client(options ...kgo.Opt) *kgo.Client {
	f.Helper()
	client, err := kgo.NewClient(append(options,
		kgo.SeedBrokers(strings.TrimPrefix(f.url, "kafka://")), kgo.MetadataMinAge(50*time.Millisecond), kgo.DisableClientMetrics())...)
	require.NoError(f, err)
	f.Cleanup(client.Close)
	return client
}

func (f *fixture) Write(line []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.logged.Write(line)
}

func (f *fixture) log() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.logged.String()
}

func (f *fixture) awaitLog(text string) {
	f.Helper()
	testenv.Eventually(f, "the log says "+text, func() bool { return strings.Contains(f.log(), text) })
}

func (f *fixture) open(changes ...func(*backends.Settings)) *backend {
	f.Helper()
	settings := backends.Settings{URLs: []string{f.url}, Service: f.sub.Service, Partitions: 1, Logger: slog.New(slog.NewTextHandler(f, nil))}
	for _, change := range changes {
		change(&settings)
	}
	b, err := Transport.New(settings)
	require.NoError(f, err)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.opened = append(f.opened, b.(*backend))
	return b.(*backend)
}

func (f *fixture) declared(changes ...func(*backends.Settings)) *backend {
	f.Helper()
	b := f.open(changes...)
	require.NoError(f, b.Declare(f.Context(), f.sub))
	return b
}

// createTopic makes the fixture's topic as its owner would. Its settings are keys and values in turn.
func (f *fixture) createTopic(settings ...string) {
	f.Helper()
	configs := map[string]*string{}
	for pair := range slices.Chunk(settings, 2) {
		configs[pair[0]] = &pair[1]
	}
	_, err := f.admin.CreateTopic(f.Context(), 1, 1, configs, f.sub.Topic)
	if !errors.Is(err, kerr.TopicAlreadyExists) { // a running consumer may be quicker
		require.NoError(f, err)
	}
	testenv.Eventually(f, "the topic is ready", func() bool {
		ends, err := f.admin.ListEndOffsets(uncached(f.Context()), f.sub.Topic)
		return err == nil && ends.Error() == nil
	})
}

// produce writes records with these ids to partition 0, whether or not a group reads it.
func (f *fixture) produce(ids ...string) {
	f.Helper()
	for _, id := range ids {
		require.NoError(f, f.raw.ProduceSync(f.Context(), toRecord(f.sub.Topic, message.NewMessage(id, nil))).FirstErr())
	}
}

func (f *fixture) batch(ids ...string) []backends.Outgoing {
	batch := make([]backends.Outgoing, len(ids))
	for i, id := range ids {
		batch[i] = backends.Outgoing{Topic: f.sub.Topic, Message: message.NewMessage(id, []byte("x"))}
	}
	return batch
}

func (f *fixture) try(b *backend, ids ...string) error {
	return errors.Join(b.Send(f.Context(), f.batch(ids...))...)
}

func (f *fixture) send(b *backend, ids ...string) {
	f.Helper()
	require.NoError(f, f.try(b, ids...))
}

func numbered(prefix string, n int) []string {
	ids := make([]string, n)
	for i := range ids {
		ids[i] = prefix + strconv.Itoa(i)
	}
	return ids
}

func (f *fixture) awaitBacklog(b *backend, want int64) {
	f.Helper()
	testenv.Eventually(f, "the backlog is "+strconv.FormatInt(want, 10), func() bool {
		got, err := b.Backlog(f.Context(), f.sub)
		return err == nil && got == want
	})
}

// reader is a running Consume.
type reader struct {
	*fixture
	messages <-chan *message.Message
	cancel   context.CancelFunc
}

func (f *fixture) consume(b *backend) *reader {
	f.Helper()
	ctx, cancel := context.WithCancel(f.Context())
	messages, err := b.Consume(ctx, f.sub)
	require.NoError(f, err)
	return &reader{f, messages, cancel}
}

func (r *reader) next() *message.Message {
	r.Helper()
	return testenv.Receive(r, r.messages)
}

// take acks n messages. It returns their ids, with "again " before each that is not marked as a first delivery.
func (r *reader) take(n int) []string {
	r.Helper()
	ids := make([]string, n)
	for i := range ids {
		msg := r.next()
		if ids[i] = msg.UUID; !backends.IsFirstDelivery(msg.Context()) {
			ids[i] = "again " + msg.UUID
		}
		msg.Ack()
	}
	return ids
}

func (r *reader) stop() {
	r.cancel()
	for range r.messages { // the channel closes after the last commit
	}
}

// linked returns a backend that reaches the one broker through a link, whatever address the broker gives.
func (f *fixture) linked(changes ...func(*backends.Settings)) (*backend, *testenv.Link) {
	f.Helper()
	b, link := f.open(changes...), testenv.NewLink(f, strings.TrimPrefix(f.url, "kafka://"))
	b.options = append(b.options, kgo.Dialer(func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, link.Addr())
	}))
	return b, link
}

func (f *fixture) members() int {
	f.Helper()
	groups, err := f.admin.DescribeGroups(f.Context(), f.group)
	require.NoError(f, err)
	return len(groups[f.group].Members)
}
