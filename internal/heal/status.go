package heal

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// patience is how long a gap may stay open, or unexplained, before an operator is told.
const patience = time.Minute

// Status is what an operator is told of one ledger.
type Status struct {
	Healed int64
	// Early counts the messages that wait for an earlier one of their key.
	Early int64
	// ForeignAt is about when a message last came that cannot be checked, and AskedAt when the subscription last asked.
	ForeignAt, AskedAt time.Time
	// Mute is why the service cannot talk to others.
	Mute       string
	Publishers []PublisherStatus
}

// PublisherStatus is about what one publisher has sent.
type PublisherStatus struct {
	// Service is empty if it has never answered.
	Service string
	// Missing counts the messages that have not come yet, which may be a backlog. Age is that of the oldest, and Keep how long they can be sent again.
	Missing   int64
	Age, Keep time.Duration
	// Stuck says that copies were sent several times, and none has come. Silent says that there is a gap, and no answer.
	// Waiting says that a key has waited long for a message.
	Stuck, Silent, Waiting bool
}

// Statuses describes the ledgers of a service, by queue.
func Statuses(ctx context.Context, s sqldb.Querier, service string) (map[string]Status, error) {
	rows, err := tables.Ledgers.OfService(ctx, s, service)
	all := map[string]Status{}
	for _, row := range rows {
		b := book{decodeLedger(row), row}
		status := Status{Healed: b.Healed, Early: b.Early.count(), Mute: b.Mute, AskedAt: time.UnixMicro(max(b.AskedAt, b.CreatedAt))}
		if b.ForeignAt != 0 {
			status.ForeignAt = time.UnixMicro(b.ForeignAt)
		}
		for _, p := range b.Publishers {
			one := PublisherStatus{
				Service: p.Service, Missing: p.Missing, Keep: time.Duration(p.Keep) * time.Microsecond,
				Stuck: p.Missing > 0 && p.Fruitless >= stuckAfter, Silent: p.DoubtAt != 0 && b.AskedAt-p.DoubtAt >= patience.Microseconds(),
				Waiting: len(p.Awaited.minus(b.Had)) > 0 && b.AskedAt-p.LongestAt >= patience.Microseconds(),
			}
			if p.Missing > 0 {
				one.Age = time.Duration(p.Age)*time.Microsecond + b.ago(p.AnsweredAt)
			}
			status.Publishers = append(status.Publishers, one)
		}
		slices.SortFunc(status.Publishers, func(a, b PublisherStatus) int { return cmp.Compare(a.Service, b.Service) })
		all[row.Queue] = status
	}
	return all, err
}
