package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/millrace-go/millrace/admin"
	adminentries "github.com/millrace-go/millrace/internal/admin/entries"
	"github.com/millrace-go/millrace/internal/mask"
	"github.com/millrace-go/millrace/poison"
)

// A resolution is one run of `poison replay` or `poison discard`.
type resolution struct {
	*cli
	admin.Selection
	admin.Bulk
	verb string
	// file has a corrected payload.
	file string
}

func (c *cli) resolveCommand(verb, short string) *cobra.Command {
	r := &resolution{cli: c, verb: verb}
	cmd := c.selecting(verb, short, &r.Selection, r.run)
	cmd.Flags().BoolVar(&r.Detach, "detach", false, "only start the job, and leave the work to a running instance or console")
	if verb == "replay" {
		cmd.Flags().Var(filled[string]{&r.file}, "payload", "replay one entry with the payload in this `file`, or - for standard input; the original is kept")
		cmd.MarkFlagsMutuallyExclusive("payload", "detach")
	}
	return c.bulkFlags(cmd, &r.Bulk)
}

// run says which job it has started, and how that stands at the end.
func (r *resolution) run(ctx context.Context, a *admin.Admin, _ []string) (report, error) {
	resolve, verb := a.Replay, r.verb
	if r.verb == "discard" {
		if resolve = a.Discard; r.Reason == poison.Unresolved {
			r.tell("These are prepared messages. To discard them rolls them back.")
		}
	}
	if r.file != "" {
		verb = "correct and replay"
		if err := r.readCorrection(ctx, a); err != nil {
			return report{}, err
		}
	}
	var id int64
	if r.Detach && !r.DryRun {
		if err := r.confirmJob(ctx, a, resolve); err != nil {
			return report{}, err
		}
		r.Started = func(job int64) { id = job }
		if _, err := resolve(ctx, r.Selection, r.Bulk); err != nil {
			return report{}, err
		}
		j, err := a.Job(ctx, id)
		return report{value: j, write: done("Started job %d. See `millrace jobs show %[1]d`.", j.ID).write}, err
	}
	r.Started = func(job int64) { id = job; r.tell("This is job %d. An interrupt stops it.", job) }
	result, err := r.bulk(ctx, a, verb, r.Bulk, func(b admin.Bulk) (admin.Result, error) { return r.step(ctx, a, resolve, b) })
	if id != 0 && r.verb == "replay" {
		if j, failure := a.Job(ctx, id); failure == nil {
			result.hint = fmt.Sprintf("So far: %s. For the outcome, run `millrace jobs show %d --wait`.", j.Words(), id)
		}
	}
	return result, err
}

type resolver func(context.Context, admin.Selection, admin.Bulk) (admin.Result, error)

// step is a dry run or the real one. A dry run shows what is selected, and the real one acts on no more than that.
func (r *resolution) step(ctx context.Context, a *admin.Admin, resolve resolver, b admin.Bulk) (admin.Result, error) {
	result, err := resolve(ctx, r.Selection, b)
	if r.Through = result.Through; err != nil || !b.DryRun || result.Matched == 0 || r.json || r.yes && !r.DryRun {
		return result, err
	}
	if err = r.print(groups(ctx, a, r.Selection)); result.Note != "" && !r.DryRun { // a dry run ends with it
		r.tell("%s", line(result.Note))
	}
	return result, err
}

// confirmJob refuses an empty selection, which would take in entries that nobody has seen.
func (r *resolution) confirmJob(ctx context.Context, a *admin.Admin, resolve resolver) error {
	dry, err := r.step(ctx, a, resolve, admin.Bulk{DryRun: true, Rate: r.Rate})
	if err != nil {
		return err
	}
	if dry.Matched == dry.Skipped {
		return exit(exitRefused, "no selected entry is open, so no job was started")
	}
	return r.confirm(ctx, "Start a job to %s %s of %s?", r.verb, messages(dry.Matched-dry.Skipped), a.Service())
}

func (r *resolution) readCorrection(ctx context.Context, a *admin.Admin) error {
	if len(r.IDs) != 1 {
		return exit(exitUsage, "--payload corrects one entry: name it by its number")
	}
	entry, err := a.Detail(ctx, r.IDs[0])
	if err != nil {
		return err
	}
	if r.Correction, err = r.correction(r.file, entry.Message.Payload); err != nil {
		return exit(exitUsage, "--payload: %w", err)
	}
	if r.yes && !r.DryRun {
		return nil
	}
	// A sealed original is not opened for this, so the whole correction shows as new.
	changes := adminentries.Difference(mask.Payload(readable(entry.Message.Payload)), mask.Payload(string(r.Correction)))
	r.tell("The correction changes:\n  %s", lines(cmp.Or(strings.Join(changes, "\n"), "nothing but spacing"), "  "))
	return nil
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
