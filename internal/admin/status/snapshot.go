package status

import (
	"context"
	"fmt"
	"time"

	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/tables"
)

// oldSnapshot returns the snapshot that slows the service, or nil. A failure leaves only this out of a status:
// it reads the server's own views, which a user may have no right to.
func (a Admin) oldSnapshot(ctx context.Context, now time.Time) *tables.Snapshot {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	s, err := tables.HarmfulSnapshot(ctx, a.DB.Pool(), a.Config.Service, now)
	if err != nil {
		a.DB.Log().Debug("cannot look for an old snapshot", "error", err)
	}
	if s != nil {
		s.Name, s.User, s.Application = a.ShowError(s.Name), a.ShowError(s.User), a.ShowError(s.Application)
	}
	return s
}

func (r *review) ofSnapshot(s *tables.Snapshot) {
	var holder, remedy string
	switch s.Kind {
	case "prepared":
		holder, remedy = fmt.Sprintf("the prepared transaction %q", s.Name), "end it with COMMIT PREPARED or ROLLBACK PREPARED"
	case "slot":
		holder, remedy = fmt.Sprintf("the replication slot %q", s.Name), "end the long query on its standby, or drop the slot if nothing uses it"
	case "standby":
		holder, remedy = "the feedback of the standby at process "+s.Name, "end the long query on that standby, or turn its hot_standby_feedback off"
	default:
		holder, remedy = "the transaction of process "+s.Name, "let it finish, or end that process"
	}
	if s.User != "" {
		holder += fmt.Sprintf(", user %q", s.User)
	}
	if s.Application != "" {
		holder += fmt.Sprintf(", application %q", s.Application)
	}
	if !s.Since.IsZero() {
		holder += ", open for " + r.age(s.Since)
	}
	r.about = Concern{Subject: "An old snapshot"}
	r.warn("old_snapshot", fmt.Sprintf("keeps at least %s in the queue, which slows the service. It belongs to %s: %s", base.Counted(tables.ManyDead, "dead row"), holder, remedy), "")
}
