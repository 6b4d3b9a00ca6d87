package admin

import (
	"context"
	"slices"
	"time"

	"github.com/millrace-go/millrace/internal/tables"
)

// noIDShownFor is how long status names a handler after its last message with no id.
const noIDShownFor = 24 * time.Hour

// tallyUnusedNames finds the names in the config that nothing in the service has. Their settings do nothing.
func (a *Admin) tallyUnusedNames(ctx context.Context, t *tally, subs []tables.Subscription) error {
	for _, name := range a.cfg.Handlers {
		if !slices.ContainsFunc(subs, func(sub tables.Subscription) bool { return sub.Handler == name || sub.Renamed == name }) {
			t.UnusedConfig = append(t.UnusedConfig, "handlers."+name)
		}
	}
	if len(a.cfg.Topics) == 0 {
		return nil
	}
	used, err := tables.Topics.InUse(ctx, a.db.Pool(), a.cfg.Service)
	for _, name := range a.cfg.Topics {
		if !slices.Contains(used, name) && t.topics[name] == nil {
			t.UnusedConfig = append(t.UnusedConfig, "topics."+name)
		}
	}
	return err
}

func (c *concerns) ofConfig(unused []string) {
	c.about = Concern{Subject: "The config"}
	for _, key := range unused {
		c.warn("config", "has "+key+", and nothing in the service has used that name: check its spelling", "")
	}
}

func (c *concerns) ofIDs(h HandlerStatus) {
	if !h.NoIDAt.IsZero() && c.now.Sub(h.NoIDAt) < noIDShownFor {
		c.warn("no_id", "gets messages with no id of their own, so an event that is sent twice takes effect twice: give it router.DeriveID", "")
	}
}
