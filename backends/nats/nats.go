// Package nats is Millrace's transport for NATS JetStream. Pass [Transport] to router.WithTransports,
// or call its New for a backend that is also a Watermill publisher and subscriber.
//
// It delivers at least once. A topic is a subject, and a subscription is a durable pull consumer of the stream
// that holds that subject. A send succeeds only when a consumer reads the subject and the stream has the message.
// Messages have watermill-nats's wire format, so stock publishers and subscribers interoperate.
//
// The backend connects when it is first used, and reconnects by itself. It is also a [backends.Manager] and a [backends.Inspector].
//
// A consumer is named "service=handler", with ~ for a dot. In someone else's stream, the name ends with a hash of the subject.
// An existing consumer gets all that its filters select. For an ordered handler it should have the priority policy pinned_client.
// Without that the order still holds, but the inbox has more copies to drop.
// NATS does not answer a request that it denies, so a missing permission shows only after 5 to 10 seconds.
package nats

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/semaphore"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/mask"
	"github.com/millrace-go/millrace/internal/timing"
)

// Transport is the transport of the kind "nats". Its URLs have the form nats://user:password@host:4222, with natss:// for TLS.
// Only the host is required. Write nats://:token@host for a token, and ?credentials=FILE for a file with a JWT and its key.
var Transport = backends.Transport{Kind: "nats", New: newBackend}

const (
	callTimeout    = 5 * time.Second  // for one declaration or question
	confirmTimeout = 10 * time.Second // for the answer to one message
	maxReplicas    = 5
)

type backend struct {
	*backends.Core
	cfg     backends.Settings
	names   backends.Names
	trouble *mask.Line

	dialing           *semaphore.Weighted
	nodes, discovered []string
	options           []nats.Option
	link              atomic.Pointer[link]
	routes            sync.Map // subject -> when a consumer was last seen to read it
	declared          sync.Map // slot -> declaration
}

var _ interface {
	backends.Manager
	backends.Inspector
} = (*backend)(nil)

func newBackend(cfg backends.Settings) (backends.Backend, error) {
	cfg.Logger, cfg.Lease = mask.Logger(cfg.Logger), max(cmp.Or(cfg.Lease, timing.DefaultLease), time.Second)
	b := &backend{cfg: cfg, dialing: semaphore.NewWeighted(1), trouble: mask.NewLine(cfg.Logger, slog.LevelWarn, "the NATS client reports a problem")}
	var badURL, badName, badNumber error
	b.nodes, b.options, badURL = connectOptions(cfg)
	b.names, badName = cfg.Names(subjects, consumers)
	if cfg.Replicas < 0 || cfg.Replicas > maxReplicas {
		badNumber = fmt.Errorf("replicas is %d: use 1 to %d", cfg.Replicas, maxReplicas)
	}
	if err := errors.Join(badURL, badName, badNumber); err != nil {
		return nil, fmt.Errorf("nats: %w", err)
	}
	b.Core = backends.NewCore(b, backends.Driver{
		Name: "nats", Group: cfg.Service, Logger: cfg.Logger, PrefetchBytes: envelope.DefaultPrefetchBytes,
		Declare: b.declare, Send: b.send, Consumer: b.consumer, Ping: b.ping, Close: b.close,
	})
	return b, nil
}

// Traits describes JetStream to the code above the backend.
func (b *backend) Traits() backends.Traits {
	return backends.Traits{System: "nats", OneQueue: true, FinalRemove: true}
}

// undotted is one to one, because Millrace's names have no ~. A stream's or a consumer's name may have no dot.
func undotted(name string) string { return strings.ReplaceAll(name, ".", "~") }

var (
	subjectPattern = regexp.MustCompile(`^[\w:~=@+-]+(\.[\w:~=@+-]+)*$`)

	subjects = backends.Naming{
		Legal: isSubject, Rule: "up to 200 characters of A-Z a-z 0-9 _ : ~ = @ + -, with single dots between them",
		Derive: func(_, topic string) string {
			if isSubject(topic) {
				return topic
			}
			return undotted(topic)
		},
	}
	consumers = backends.Naming{
		Legal: regexp.MustCompile(`^[^\p{C}\s.*>/\\]{1,255}$`).MatchString, Rule: `1 to 255 printable characters, with no space and none of . * > / \`,
		Derive: func(service, handler string) string { return undotted(service + "=" + handler) },
	}
)

func isSubject(name string) bool {
	return len(name) <= 200 && subjectPattern.MatchString(name) && !strings.HasPrefix(name, nats.InboxPrefix)
}
