package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/seal"
	"github.com/millrace-go/millrace/poison"
)

func (c *cli) poisonCommand() *cobra.Command {
	return group("poison", "Inspect and resolve the messages that failed for good",
		c.reading("groups", "Count entries by handler and error", groups),
		c.reading("list", "List entries, oldest first and 100 at a time", entries),
		c.reading("export", "Print whole entries as JSON, one to a line; the audit log records this", c.export),
		c.showCommand(),
		c.resolveCommand("replay", "Give messages back to the handler that failed them"),
		c.resolveCommand("discard", "Give up on messages for good, and free their keys"))
}

// entryIDs reads a command's arguments into a selection.
func entryIDs(s *admin.Selection) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		for _, arg := range args {
			id, err := strconv.ParseInt(arg, 10, 64)
			if err != nil {
				return fmt.Errorf("%q is not an entry's number: `poison list` shows those, and its --message takes a message's id", arg)
			}
			s.IDs = append(s.IDs, id)
		}
		return nil
	}
}

// selecting returns a command that takes entries by number or by filter.
func (c *cli) selecting(name, short string, s *admin.Selection, do action) *cobra.Command {
	cmd := c.narrowed(name+" [ENTRY...]", short, entryIDs(s), narrowing{&s.Handler, &s.Topic, &s.MessageID, &s.Since, &s.Until}, do)
	flags := cmd.Flags()
	flags.Var(filled[string]{&s.Group}, "group", "only this group, as 'poison groups' names it")
	flags.Var(filled[string]{&s.Key}, "key", "only this key")
	flags.Var(filled[string]{&s.Error}, "error", "only errors that contain this text, in any letter case")
	flags.Var(filled[string]{&s.Words}, "words", "only entries that have all these words, in any order, in their error, handler, topic, id or key")
	flags.Var(filled[poison.Reason]{&s.Reason}, "reason", "only this reason, such as failed, crashed or unroutable")
	flags.BoolVar(&s.Unsent, "unsent", false, "only messages that never left the outbox")
	flags.BoolVar(&s.All, "all", false, "every open entry")
	flags.IntVar(&s.Limit, "limit", 0, "only the oldest `N`")
	flags.Int64Var(&s.After, "after", 0, "only entries numbered above `N`")
	cmd.MarkFlagsMutuallyExclusive("handler", "unsent")
	return cmd
}

// reading is selecting for a command that can see resolved entries too.
func (c *cli) reading(name, short string, do func(context.Context, *admin.Admin, admin.Selection) (report, error)) *cobra.Command {
	var s admin.Selection
	cmd := c.selecting(name, short, &s, func(ctx context.Context, a *admin.Admin, _ []string) (report, error) { return do(ctx, a, s) })
	cmd.Flags().BoolVar(&s.AnyState, "resolved", false, "include entries that were replayed, discarded or compensated")
	return cmd
}

func noPoison(s admin.Selection) string {
	return emptyOr("No poison.", s.String() != (admin.Selection{}).String() || s.After > 0)
}

func entryState(e poison.Entry) string {
	if e.Reason == poison.Unresolved && e.State == poison.Discarded {
		return string(admin.RolledBack)
	}
	return string(e.State)
}

func handlerOf(name string) string { return cmp.Or(name, "(outbox)") }

func groups(ctx context.Context, a *admin.Admin, s admin.Selection) (report, error) {
	found, err := a.Groups(ctx, s)
	return list(found, noPoison(s), "GROUP,COUNT,HANDLER,TOPIC,REASON,HELD KEYS,RUNNING JOB,LATEST,ERROR", func(g admin.Group) []any {
		return []any{g.ID, g.Count, handlerOf(g.Handler), g.Topic, g.Reason, int64(g.HeldKeys), g.Job, g.Latest.At, brief(g.Pattern)}
	}), err
}

func entries(ctx context.Context, a *admin.Admin, s admin.Selection) (report, error) {
	s.Limit = cmp.Or(max(s.Limit, 0), 100)
	found, err := a.Poison(ctx, s)
	r := list(found, noPoison(s), "ENTRY,AT,STATE,HANDLER,MESSAGE,KEY,REASON,ERROR", func(e poison.Entry) []any {
		return []any{e.ID, e.At, entryState(e), handlerOf(e.Handler), brief(e.MessageID), brief(e.Key), e.Reason, brief(e.Error)}
	})
	if len(found) == s.Limit {
		r.hint = fmt.Sprintf("There may be more: add --after %d, or see `millrace poison groups`.", found[len(found)-1].ID)
	}
	return r, err
}

func (c *cli) export(ctx context.Context, a *admin.Admin, s admin.Selection) (report, error) {
	for entry, err := range a.Export(ctx, s) {
		if err == nil {
			err = c.printJSON(entry, "")
		}
		if err != nil {
			return report{}, err
		}
	}
	return report{}, nil
}

func (c *cli) showCommand() *cobra.Command {
	var s admin.Selection
	var raw, unseal bool
	cmd := c.command("show ENTRY", "Show an entry with its attempts and its message", cobra.MatchAll(cobra.ExactArgs(1), entryIDs(&s)),
		func(ctx context.Context, a *admin.Admin, _ []string) (report, error) {
			if raw {
				msg, err := a.Download(ctx, admin.PayloadRef{Entry: s.IDs[0], Unseal: unseal})
				return report{}, c.printPayload(msg, err)
			}
			read := a.Detail
			if unseal {
				read = a.Unseal
			}
			entry, err := read(ctx, s.IDs[0])
			return reportOf(entry, (*page).entry), err
		})
	cmd.Flags().BoolVar(&raw, "payload", false, "print only the payload: byte for byte, unless to a terminal; the audit log records this")
	cmd.Flags().BoolVar(&unseal, "unseal", false, "open a sealed payload, with the key from the config; the audit log records this")
	return cmd
}

func (c *cli) printPayload(msg *admin.Message, err error) error {
	if err != nil {
		return err
	}
	if msg.Sealed {
		c.tell("This payload is sealed. Add --unseal for its plaintext.")
	}
	if msg.Masked {
		c.tell("Card numbers are masked. In a correction, leave a mask as it is to keep its number.")
	}
	payload := string(msg.Payload)
	if isTerminal(c.out) {
		payload = lines(payload, "") + "\n"
	}
	_, err = io.WriteString(c.out, payload)
	return err
}

func (p *page) entry(e admin.Detail) {
	p.fields(
		[]any{"Entry", e.ID}, []any{"State", entryState(e.Entry)}, []any{"Handler", handlerOf(e.Handler)}, []any{"Topic", e.Topic},
		[]any{"Message", e.Message.ID}, []any{"Key", e.Key}, []any{"Note", words(flagged{e.HoldsKey, "later messages of the key wait for this entry"})},
		[]any{"Reason", e.Reason}, []any{"Since", e.At}, []any{"Resolved", e.ResolvedAt},
		[]any{"Job", e.Job}, []any{"Replaces", e.Replaces}, []any{"Replaced by", e.ReplacedBy},
	)
	p.block("Error", e.Error)
	for _, attempt := range e.Attempts {
		p.block(fmt.Sprintf("Attempt %d at %s", attempt.Number, cell(attempt.At)), attempt.Error+"\n"+attempt.Stack)
	}
	p.say("")
	p.table(rows(slices.Sorted(maps.Keys(e.Message.Metadata)), "METADATA,VALUE", func(key string) []any { return []any{key, e.Message.Metadata[key]} })...)
	title := fmt.Sprintf("Payload, %d bytes", e.Size)
	if e.Message.Masked {
		title += ", masked"
	}
	p.block(title, readable(e.Message.Payload))
	if e.Corrected != nil {
		p.block("Corrected payload", readable(*e.Corrected))
	}
}

// readable describes a sealed payload, whose bytes would tell an operator nothing.
func readable(payload admin.Text) string {
	if id := seal.KeyID([]byte(payload)); id != "" {
		return "(sealed with key " + id + ")"
	}
	return string(payload)
}
