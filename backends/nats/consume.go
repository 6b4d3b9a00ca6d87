package nats

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/timing"
)

const (
	pullTime = 3 * time.Second        // how long the server keeps a request for messages
	patience = pullTime + callTimeout // after this, the other side of such a request counts as gone
)

var errSilent = errors.New("the server does not answer a request for messages")

// A reader is one session of a consumer. It makes its own pull requests. The client's would drop the messages that
// are on their way at a stop, and would take an empty message with a header Status for the server's answer.
type reader struct {
	source
	window *backends.Window
	share  *backends.Share
	inbox  string
	pin    string
	freed  timing.Signal

	// For an ordered subscription.
	shown    uint64 // each message up to this one was acked, or the window has had it
	delivery uint64 // the number of the last delivery
	newest   bool   // when that was made, nobody had got a later message

	mu   sync.Mutex
	held map[*nats.Msg]int // not settled yet, with their turn of arrival
}

func (b *backend) consumer(w *backends.Window) (backends.Session, error) {
	_, _, err := b.names.Of(w.Subscription)
	return func(ctx context.Context) error {
		s, err := b.open(ctx, w.Subscription) // the server may have lost it
		if err != nil {
			return err
		}
		r := &reader{source: s, window: w, inbox: s.Conn().NewInbox() + ".", freed: timing.NewSignal(), held: map[*nats.Msg]int{}}
		return s.explain("consume", time.Now(), r.run(ctx))
	}, err
}

func (r *reader) run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.alive, cancel)()

	arrivals, turn := make(chan *nats.Msg, r.window.Prefetch), 0
	subscription, err := r.Conn().Subscribe(r.inbox+"*", func(m *nats.Msg) {
		if m.Reply != "" {
			r.mu.Lock()
			r.held[m], turn = turn, turn+1
			r.mu.Unlock()
		}
		select {
		case arrivals <- m:
		case <-ctx.Done():
		}
	})
	if err != nil {
		return err
	}
	r.share = r.window.Open(ctx)
	var extending sync.WaitGroup
	interval := r.consumer.CachedInfo().Config.AckWait / 3
	extending.Go(func() { timing.Every(ctx, interval, func() { r.tellAll((*nats.Msg).InProgress) }) })

	if err = subscription.SetPendingLimits(-1, -1); err == nil { // the requests are the bound
		err = r.read(ctx, arrivals)
	}
	cancel()
	extending.Wait()
	r.leave(ctx, subscription)
	return err
}

// read keeps one request open while the window has room. In a cluster the end of a request
// can overtake its messages, so those are welcome at any time.
func (r *reader) read(ctx context.Context, arrivals <-chan *nats.Msg) (err error) {
	silence := time.NewTimer(patience)
	defer silence.Stop()
	for wanted, pulls, reply := 0, 0, ""; err == nil; {
		if wanted <= 0 {
			pulls++
			reply = r.inbox + strconv.Itoa(pulls)
			if wanted, err = r.pull(reply); err != nil {
				break
			}
			silence.Reset(patience)
		}
		select {
		case <-ctx.Done():
			err = ctx.Err()
		case <-r.freed:
		case <-silence.C:
			if wanted > 0 {
				err = errSilent
			}
		case m := <-arrivals:
			status, reason := m.Header.Get("Status"), m.Header.Get("Description")
			switch {
			case m.Reply != "":
				wanted, err = wanted-1, r.deliver(ctx, m)
				silence.Reset(patience)
			case m.Subject != reply || reason == "Batch Completed":
			case status == "423": // another instance has the pin now
				wanted, r.pin = 0, ""
			case status == "408" || reason == "Message Size Exceeds MaxBytes" || reason == "Leadership Change":
				wanted = 0
			default:
				err = fmt.Errorf("the server answers a request for messages with %s %s", status, reason)
			}
		}
	}
	return err
}

// pull asks for as many messages as the window has room for.
func (r *reader) pull(reply string) (wanted int, _ error) {
	info := r.consumer.CachedInfo()
	r.mu.Lock()
	wanted = within(r.window.Prefetch-len(r.held), info.Config.MaxRequestBatch)
	r.mu.Unlock()
	if wanted <= 0 {
		return 0, nil
	}
	largest := int(r.Conn().MaxPayload()) + 4096 // the server also counts the subjects
	request, _ := json.Marshal(struct {
		Batch    int           `json:"batch"`
		MaxBytes int           `json:"max_bytes"`
		Expires  time.Duration `json:"expires"`
		Group    string        `json:"group,omitempty"`
		Pin      string        `json:"id,omitempty"`
	}{
		wanted, within(max(r.window.PrefetchBytes, largest), info.Config.MaxRequestMaxBytes),
		within(pullTime, info.Config.MaxRequestExpires), cmp.Or(info.Config.PriorityGroups...), r.pin,
	})
	return wanted, r.Conn().PublishRequest(jetstream.DefaultAPIPrefix+"CONSUMER.MSG.NEXT."+info.Stream+"."+info.Name, reply, request)
}

// within applies a limit, of which zero means none.
func within[N int | time.Duration](n, limit N) N { return min(n, cmp.Or(limit, n)) }

func (r *reader) deliver(ctx context.Context, m *nats.Msg) error {
	meta, err := m.Metadata()
	if err != nil {
		return err
	}
	r.pin = cmp.Or(m.Header.Get("Nats-Pin-Id"), r.pin)
	if r.window.Ordered {
		if err := r.catchUp(ctx, meta); err != nil {
			return err
		}
	}
	r.share.Deliver(backends.Delivery{
		Message:  decode(meta.Stream, &jetstream.RawStreamMsg{Subject: m.Subject, Sequence: meta.Sequence.Stream, Header: m.Header, Data: m.Data, Time: meta.Timestamp}),
		Offering: func() bool { return meta.NumDelivered == 1 },
		Settle: func(acked bool) {
			// If an answer is lost, the message comes again.
			switch {
			case acked:
				_ = m.Ack()
			case ctx.Err() == nil:
				_ = m.Nak()
			default:
				return // it would come straight back, so leave returns it
			}
			r.mu.Lock()
			delete(r.held, m)
			r.mu.Unlock()
			r.freed.Raise()
		},
	})
	return ctx.Err()
}

// catchUp keeps the order. JetStream delivers a message while earlier ones are with an instance that has died, or
// were lost on their way. So the reader takes copies of those from the stream first. The originals come again later.
func (r *reader) catchUp(ctx context.Context, meta *nats.MsgMetadata) error {
	at := meta.Sequence
	if at.Consumer <= r.delivery { // the numbers have started again
		r.shown = 0
	}
	if inTurn := at.Stream <= r.shown+1 || r.newest && at.Consumer == r.delivery+1; !inTurn {
		for raw, err := range r.unacked(ctx, r.shown, at.Stream) {
			if err != nil {
				return err
			}
			r.share.Deliver(backends.Delivery{Message: decode(meta.Stream, raw), Repeat: true, Settle: func(bool) {}})
		}
	}
	r.shown, r.delivery, r.newest = max(r.shown, at.Stream), at.Consumer, meta.NumDelivered == 1
	return nil
}

// tellAll gives the server one answer for each message that is held, oldest first.
func (r *reader) tellAll(answer func(*nats.Msg, ...nats.AckOpt) error) {
	r.mu.Lock()
	held := slices.SortedFunc(maps.Keys(r.held), func(a, b *nats.Msg) int { return r.held[a] - r.held[b] })
	r.mu.Unlock()
	for _, m := range held {
		_ = answer(m) // if it is lost, the message comes again
	}
}

// leave returns what the reader holds and what is on its way, so that a peer need not wait for it.
func (r *reader) leave(ctx context.Context, subscription *nats.Subscription) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	defer context.AfterFunc(r.alive, cancel)()
	r.share.Close(0)
	drained, done := context.WithCancel(ctx)
	defer done()
	if subscription.SetClosedHandler(func(string) { done() }); subscription.Drain() == nil {
		<-drained.Done()
	}
	r.tellAll((*nats.Msg).Nak)
	_ = r.Conn().FlushWithContext(ctx)
	if info := r.consumer.CachedInfo(); info.Config.PriorityPolicy == jetstream.PriorityPolicyPinned {
		_ = r.stream.UnpinConsumer(ctx, info.Name, cmp.Or(info.Config.PriorityGroups...)) // or else the pin expires
	}
}
