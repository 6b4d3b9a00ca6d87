package main

import (
	"bytes"
	"context"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/poison"
)

type resolver func(context.Context, admin.Selection, admin.Bulk) (admin.Result, error)

// resolve shows what is selected, and then acts on no more than was confirmed.
func (c *cli) resolve(ctx context.Context, a *admin.Admin, verb string, s admin.Selection, b admin.Bulk, resolve resolver) error {
	return c.bulk(ctx, a, verb, b, func(step admin.Bulk) (admin.Result, error) {
		result, err := resolve(ctx, s, step)
		if s.Through = result.Through; err != nil || !step.DryRun || result.Matched == 0 || c.json || c.yes && !b.DryRun {
			return result, err
		}
		return result, c.showGroups(ctx, a, s)
	})
}

func (c *cli) showGroups(ctx context.Context, a *admin.Admin, s admin.Selection) error {
	groups, err := a.Groups(ctx, s)
	if err != nil {
		return err
	}
	return list(c, groups, "", groupHeads, groupRow)
}

func (c *cli) discardCommand() *cobra.Command {
	var s admin.Selection
	var b admin.Bulk
	var detach bool
	return detaching(c.bulkFlags(c.selecting("discard", "Give up on messages for good, and free their keys", &s, func(ctx context.Context, a *admin.Admin, _ []string) error {
		if s.Reason == poison.Unresolved {
			c.tell("These are prepared messages. To discard them rolls them back.")
		}
		return c.runJob(ctx, a, "discard", s, b, detach)
	}), &b), &detach)
}

func (c *cli) replayCommand() *cobra.Command {
	var s admin.Selection
	var b admin.Bulk
	var file string
	var detach bool
	cmd := c.selecting("replay", "Give messages back to the handler that failed them", &s, func(ctx context.Context, a *admin.Admin, _ []string) error {
		if file == "" {
			return c.runJob(ctx, a, "replay", s, b, detach)
		}
		if len(s.IDs) != 1 {
			return exit(exitUsage, "--payload corrects one entry: name it by its number")
		}
		entry, err := a.Detail(ctx, s.IDs[0])
		if err != nil {
			return err
		}
		payload, err := c.correction(file, entry.Message.Payload)
		if err != nil {
			return exit(exitUsage, "--payload: %w", err)
		}
		return c.resolve(ctx, a, "correct and replay", s, b, func(ctx context.Context, s admin.Selection, step admin.Bulk) (admin.Result, error) {
			if step.DryRun {
				return a.Replay(ctx, s, step)
			}
			if err := a.ReplayCorrected(ctx, entry.ID, payload); err != nil {
				return admin.Result{Matched: 1}, err
			}
			return admin.Result{Matched: 1, Done: 1}, nil
		})
	})
	cmd.Flags().Var(filled[string]{&file}, "payload", "replay one entry with the payload in this `file`, or - for standard input; the original is kept")
	detaching(cmd, &detach).MarkFlagsMutuallyExclusive("payload", "detach")
	return c.bulkFlags(cmd, &b)
}

// correction reads a payload, less a byte order mark that only an editor put there.
func (c *cli) correction(file string, original admin.Text) (payload []byte, err error) {
	if file == "-" {
		payload, err = io.ReadAll(c.in)
	} else {
		payload, err = os.ReadFile(file)
	}
	if mark := "\ufeff"; utf8.Valid(payload) && !strings.HasPrefix(string(original), mark) {
		payload = bytes.TrimPrefix(payload, []byte(mark))
	}
	return payload, err
}
