package erase

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/sqldb"
	"github.com/millrace-go/millrace/internal/tables"
)

// filterInTarget matches one pair that [base.Describe] wrote. A long target is stored without its end.
var filterInTarget = regexp.MustCompile(`\w+ "(?:\\.|[^"\\])*"?`)

// withoutUserText removes the filters by key, error and words from a target.
func withoutUserText(target string) string {
	return filterInTarget.ReplaceAllStringFunc(target, func(filter string) string {
		if name, _, _ := strings.Cut(filter, " "); name == "key" || name == "error" || name == "words" {
			return name + " " + tables.ErasedText
		}
		return filter
	})
}

// eraseTargets rewrites the jobs and audit records that name the key, or touched a message that is erased.
func (e *eraser) eraseTargets(ctx context.Context) error {
	type action struct {
		service string
		id      int64
	}
	counted := map[action]bool{}
	for i, p := range e.places {
		covers := e.coversTarget(i)
		// A running job copies its target into the audit log, so jobs go first.
		for _, find := range []func(context.Context, sqldb.Querier, func(tables.Target)) error{tables.Erasure.JobTargets, tables.Erasure.AuditTargets} {
			var changed []tables.Target
			err := find(ctx, p.DB.Pool(), func(t tables.Target) {
				if !covers(t) {
					return
				}
				if text := withoutUserText(t.Text); text != t.Text {
					t.Text, counted[action{t.Service, t.Action}] = text, true
					changed = append(changed, t)
				}
			})
			if err == nil && !e.DryRun {
				err = p.rewrite(ctx, changed)
			}
			if err != nil {
				return err
			}
			e.Actions = len(counted)
		}
	}
	return nil
}

func (e *eraser) coversTarget(place int) func(tables.Target) bool {
	actions := map[int64]bool{}
	for _, m := range e.order {
		if m.left == "" {
			for _, id := range m.remains[place].Actions {
				actions[id] = true
			}
		}
	}
	byKey := base.Describe(nil, "key", e.Key, "words", e.Key)
	return func(t tables.Target) bool {
		return actions[t.Action] || slices.ContainsFunc(byKey, func(filter string) bool { return strings.Contains(t.Text, filter) })
	}
}

func (p *place) rewrite(ctx context.Context, targets []tables.Target) error {
	for batch := range slices.Chunk(targets, eraseBatch) {
		err := p.Change(ctx, &p.record, func(ctx context.Context, tx *sqldb.Tx) ([]base.Touched, error) {
			return nil, tables.Erasure.Rewrite(ctx, tx, batch)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
