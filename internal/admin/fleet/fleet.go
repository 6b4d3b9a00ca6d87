// Package fleet reaches the databases of several services at once.
package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/mask"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/internal/timing"
)

// Fleet asks several services at once.
type Fleet struct {
	Members []*Member
	// Patience is how long a database has to answer.
	Patience time.Duration
}

// Unchecked names something that a [Fleet] could not look at.
type Unchecked struct {
	Service string `json:"service,omitempty"`
	// Unreachable says that the service's database gave no answer.
	Unreachable bool `json:"unreachable"`
	// Reason is a sentence for people.
	Reason string `json:"reason"`
}

// Note adds to a list of what was not checked, unless that says it already.
func Note(list *[]Unchecked, more ...Unchecked) {
	for _, u := range more {
		if !slices.Contains(*list, u) {
			*list = append(*list, u)
		}
	}
}

// New returns a fleet with no members.
func New() *Fleet { return &Fleet{Patience: 5 * time.Second} }

// Add includes a service, whose database is opened when it is first needed.
func (f *Fleet) Add(service string, open func(context.Context) (*base.Scope, error)) error {
	if slices.Contains(f.Services(), service) {
		return fmt.Errorf("service %s is given twice: give each service once, however many instances it has", service)
	}
	f.Members = append(f.Members, &Member{Service: service, open: open})
	return envelope.CheckName("service", service)
}

// Services returns the names of the services, in the order that they were given.
func (f *Fleet) Services() []string {
	return base.Convert(f.Members, func(m *Member) string { return m.Service })
}

// Scope returns one service, once its database has answered.
func (f *Fleet) Scope(ctx context.Context, service string) (*base.Scope, error) {
	m, err := f.Member(service)
	if err != nil {
		return nil, err
	}
	a, err := m.reach(ctx, f.Patience)
	if err != nil {
		return nil, errors.New(m.unreachable(err).Reason)
	}
	return a, nil
}

// Member finds a service by its name.
func (f *Fleet) Member(service string) (*Member, error) {
	if i := slices.Index(f.Services(), service); i >= 0 {
		return f.Members[i], nil
	}
	return nil, base.NotFound("there is no service %q here: there is %s", envelope.Clip(service, 120), strings.Join(f.Services(), ", "))
}

// Member is one service of a fleet.
type Member struct {
	Service string
	open    func(context.Context) (*base.Scope, error)

	mu    sync.Mutex
	admin *base.Scope // nil until it is open
	probe *probe      // the one under way, or nil
	down  error       // why the last probe failed
}

// probe is one try to reach a database. All who need the database meanwhile share it.
type probe struct {
	began time.Time
	done  chan struct{}
}

// reach returns the admin if its database answers. It waits only briefly for one that was down the last time,
// so that a database which hangs does not slow every page.
func (m *Member) reach(ctx context.Context, patience time.Duration) (*base.Scope, error) {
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

func (m *Member) try(ctx context.Context, a *base.Scope) {
	ctx, cancel := context.WithTimeout(ctx, sqldb.Timeout)
	defer cancel()
	var err error
	if a != nil {
		_, err = a.DB.Now(ctx)
	} else if a, err = m.open(ctx); err != nil {
		a = nil
	} else if a == nil || a.Config.Service != m.Service {
		a, err = nil, errors.New("its Open function did not return the admin of that service")
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	close(m.probe.done)
	m.admin, m.down, m.probe = a, mask.Hook(mask.Secrets).Error(err), nil
}

func (m *Member) unreachable(err error) Unchecked {
	return Unchecked{Service: m.Service, Unreachable: true, Reason: fmt.Sprintf("the database of %s cannot be read: %s", m.Service, mask.Secrets(err.Error()))}
}

// Answer is what one service said.
type Answer[T any] struct {
	From  *Member
	Scope *base.Scope
	Value T
}

// Ask calls read for all members at once. It returns their answers in their order, and names those that gave none.
func Ask[T any](ctx context.Context, f *Fleet, members []*Member, read func(context.Context, *base.Scope) (T, error)) ([]Answer[T], []Unchecked) {
	all, errs := make([]Answer[T], len(members)), make([]error, len(members))
	var asking sync.WaitGroup
	for i, m := range members {
		asking.Go(func() {
			all[i].From = m
			if all[i].Scope, errs[i] = m.reach(ctx, f.Patience); errs[i] != nil {
				return
			}
			reading, cancel := context.WithTimeoutCause(ctx, f.Patience, noAnswer(f.Patience))
			defer cancel()
			if all[i].Value, errs[i] = read(reading, all[i].Scope); errs[i] != nil {
				errs[i] = cmp.Or(context.Cause(reading), errs[i])
			}
		})
	}
	asking.Wait()
	answers, unchecked := []Answer[T]{}, []Unchecked{}
	for i, err := range errs {
		if err == nil {
			answers = append(answers, all[i])
		} else {
			unchecked = append(unchecked, members[i].unreachable(err))
		}
	}
	return answers, unchecked
}

// WhileUp runs work that may take long, and cancels it if one of the members stops answering.
func (f *Fleet) WhileUp(ctx context.Context, work func(context.Context) error, members ...*Member) error {
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	for _, m := range members {
		watching.Go(func() {
			timing.Every(ctx, f.Patience, func() {
				if _, err := f.Scope(ctx, m.Service); err != nil {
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

// Site is a service with the subscriptions of all handlers in its database.
type Site Answer[[]tables.Subscription]

// Sites reads the subscriptions of every service.
func (f *Fleet) Sites(ctx context.Context) ([]Site, []Unchecked) {
	answers, unchecked := Ask(ctx, f, f.Members, func(ctx context.Context, a *base.Scope) ([]tables.Subscription, error) {
		return tables.Subscriptions.OfHandlers(ctx, a.DB.Pool(), "", "")
	})
	return base.Convert(answers, func(a Answer[[]tables.Subscription]) Site { return Site(a) }), unchecked
}

// Has reports whether the subscription is in this site's database. Another database may have an old one of the same name, but not of the same age.
func (s Site) Has(sub tables.Subscription) bool {
	return slices.ContainsFunc(s.Value, func(own tables.Subscription) bool { return own.Queue == sub.Queue && own.Since.Equal(sub.Since) })
}

// Reaches reports whether what this site's service sends can get to the subscription.
func (s Site) Reaches(sub tables.Subscription) bool {
	kind := s.Scope.Config.Transport
	return s.Has(sub) || sub.Transport != tables.TransportLocal && (kind == "" || kind == sub.Transport)
}
