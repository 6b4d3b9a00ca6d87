package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/mask"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/timing"
)

// Fleet is one view of several services, which may share a database or not. It asks them all at once.
// A database that is down or hangs is named in the result, and spoils no other.
//
// Services on the same kind of transport are taken to use the same broker or bus.
// A Fleet is safe for concurrent use, and holds nothing that needs closing.
type Fleet struct {
	members []*member
	// patience is how long a database has to answer.
	patience time.Duration
}

// FleetMember is a service whose database may be down when its [Fleet] is made.
type FleetMember struct {
	Service string
	// Open connects. It is called when the service is first needed, and again until it succeeds, but never twice at once.
	Open func(context.Context) (*Admin, error)
}

// Unchecked names something that a [Fleet] could not look at.
type Unchecked struct {
	Service string `json:"service,omitempty"`
	// Unreachable says that the service's database gave no answer.
	Unreachable bool `json:"unreachable"`
	// Reason is a sentence for people.
	Reason string `json:"reason"`
}

// NewFleet returns the fleet of the admins' services.
func NewFleet(admins ...*Admin) (*Fleet, error) {
	if slices.Contains(admins, nil) {
		return nil, errors.New("an admin of the fleet is nil: pass a router's, or one from admin.New")
	}
	return OpenFleet(convert(admins, func(a *Admin) FleetMember {
		return FleetMember{a.Service(), func(context.Context) (*Admin, error) { return a, nil }}
	})...)
}

// OpenFleet is [NewFleet] for services that are connected to later, so that a database which is down at the start can join when it returns.
func OpenFleet(members ...FleetMember) (*Fleet, error) {
	if len(members) == 0 {
		return nil, errors.New("a fleet needs at least one service")
	}
	f := &Fleet{patience: 5 * time.Second}
	for _, m := range members {
		switch err := envelope.CheckName("service", m.Service); {
		case err != nil:
			return nil, err
		case m.Open == nil:
			return nil, fmt.Errorf("service %s has no Open function", m.Service)
		case slices.Contains(f.Services(), m.Service):
			return nil, fmt.Errorf("service %s is given twice: give each service once, however many instances it has", m.Service)
		}
		f.members = append(f.members, &member{FleetMember: m})
	}
	return f, nil
}

// Services returns the names of the services, in the order that they were given.
func (f *Fleet) Services() []string {
	return convert(f.members, func(m *member) string { return m.Service })
}

// Admin returns one service's admin, once its database has answered.
func (f *Fleet) Admin(ctx context.Context, service string) (*Admin, error) {
	m, err := f.member(service)
	if err != nil {
		return nil, err
	}
	a, err := m.reach(ctx, f.patience)
	if err != nil {
		return nil, errors.New(m.unreachable(err).Reason)
	}
	return a, nil
}

func (f *Fleet) member(service string) (*member, error) {
	if i := slices.Index(f.Services(), service); i >= 0 {
		return f.members[i], nil
	}
	return nil, notFound("there is no service %q here: there is %s", envelope.Clip(service, 120), strings.Join(f.Services(), ", "))
}

type member struct {
	FleetMember

	mu    sync.Mutex
	admin *Admin // nil until it is open
	probe *probe // the one under way, or nil
	down  error  // why the last probe failed
}

// probe is one try to reach a database. All who need the database meanwhile share it.
type probe struct {
	began time.Time
	done  chan struct{}
}

// reach returns the admin if its database answers. It waits only briefly for one that was down the last time,
// so that a database which hangs does not slow every page.
func (m *member) reach(ctx context.Context, patience time.Duration) (*Admin, error) {
	m.mu.Lock()
	if m.probe == nil {
		m.probe = &probe{time.Now(), make(chan struct{})}
		go m.try(context.WithoutCancel(ctx), m.admin)
	}
	p, wait := m.probe, patience
	if m.down != nil {
		wait = patience / 20
	}
	m.mu.Unlock()

	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-p.done:
	case <-time.After(time.Until(p.began.Add(wait))):
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.probe == p {
		m.down = cmp.Or(m.down, noAnswer(patience))
	}
	return m.admin, m.down
}

func noAnswer(patience time.Duration) error { return fmt.Errorf("no answer in %s", patience) }

func (m *member) try(ctx context.Context, a *Admin) {
	ctx, cancel := context.WithTimeout(ctx, sqldb.Timeout)
	defer cancel()
	var err error
	if a != nil {
		_, err = a.Now(ctx)
	} else if a, err = m.Open(ctx); err != nil {
		a = nil
	} else if a == nil || a.Service() != m.Service {
		a, err = nil, errors.New("its Open function did not return the admin of that service")
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	close(m.probe.done)
	m.admin, m.down, m.probe = a, mask.Hook(mask.Secrets).Error(err), nil
}

func (m *member) unreachable(err error) Unchecked {
	return Unchecked{Service: m.Service, Unreachable: true, Reason: fmt.Sprintf("the database of %s cannot be read: %s", m.Service, mask.Secrets(err.Error()))}
}

// answer is what one service said.
type answer[T any] struct {
	from  *member
	admin *Admin
	value T
}

// ask calls read for all members at once. It returns their answers in their order, and names those that gave none.
func ask[T any](ctx context.Context, f *Fleet, members []*member, read func(context.Context, *Admin) (T, error)) ([]answer[T], []Unchecked) {
	all, errs := make([]answer[T], len(members)), make([]error, len(members))
	var asking sync.WaitGroup
	for i, m := range members {
		asking.Go(func() {
			all[i].from = m
			if all[i].admin, errs[i] = m.reach(ctx, f.patience); errs[i] != nil {
				return
			}
			reading, cancel := context.WithTimeoutCause(ctx, f.patience, noAnswer(f.patience))
			defer cancel()
			if all[i].value, errs[i] = read(reading, all[i].admin); errs[i] != nil {
				errs[i] = cmp.Or(context.Cause(reading), errs[i])
			}
		})
	}
	asking.Wait()
	answers, unchecked := []answer[T]{}, []Unchecked{}
	for i, err := range errs {
		if err == nil {
			answers = append(answers, all[i])
		} else {
			unchecked = append(unchecked, members[i].unreachable(err))
		}
	}
	return answers, unchecked
}

// whileUp runs work that may take long, and cancels it if one of the members stops answering.
func (f *Fleet) whileUp(ctx context.Context, work func(context.Context) error, members ...*member) error {
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	for _, m := range members {
		watching.Go(func() {
			timing.Every(ctx, f.patience, func() {
				if _, err := f.Admin(ctx, m.Service); err != nil {
					cancel(err)
				}
			})
		})
	}
	if err := work(ctx); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}

// site is a service with the subscriptions of all handlers in its database.
type site answer[[]tables.Subscription]

func (f *Fleet) sites(ctx context.Context) ([]site, []Unchecked) {
	answers, unchecked := ask(ctx, f, f.members, func(ctx context.Context, a *Admin) ([]tables.Subscription, error) {
		return tables.Subscriptions.OfHandlers(ctx, a.db.Pool(), "", "")
	})
	return convert(answers, func(a answer[[]tables.Subscription]) site { return site(a) }), unchecked
}

// has reports whether the subscription is in this site's database. Another database may have an old one of the same name, but not of the same age.
func (s site) has(sub tables.Subscription) bool {
	return slices.ContainsFunc(s.value, func(own tables.Subscription) bool { return own.Queue == sub.Queue && own.Since.Equal(sub.Since) })
}

// reaches reports whether what this site's service sends can get to the subscription.
func (s site) reaches(sub tables.Subscription) bool {
	kind := s.admin.cfg.Transport
	return s.has(sub) || sub.Transport != tables.TransportLocal && (kind == "" || kind == sub.Transport)
}
