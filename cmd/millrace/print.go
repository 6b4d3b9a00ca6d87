package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/mattn/go-isatty"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/mask"
)

// line escapes whatever a terminal would act on rather than show, as Go does in a string.
func line(s string) string { return mask.Visible(s, "") }

// lines keeps line breaks, and indents after each so that no text can pass for a line of ours.
func lines(s, indent string) string {
	parts := strings.Split(strings.TrimRight(strings.ReplaceAll(s, "\t", "    "), "\n"), "\n")
	for i := range parts {
		parts[i] = line(parts[i])
	}
	return strings.Join(parts, "\n"+indent)
}

// brief shortens text for a table's last column.
func brief(s string) string {
	if runes := []rune(line(s)); len(runes) > 80 {
		return string(runes[:79]) + "…"
	}
	return s
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && isatty.IsTerminal(file.Fd())
}

func (c *cli) tell(format string, args ...any) { _, _ = fmt.Fprintf(c.err, format+"\n", args...) }

// page is text for people. All that is written through its methods is escaped.
type page struct{ bytes.Buffer }

func (p *page) say(format string, args ...any) {
	p.WriteString(line(fmt.Sprintf(format, args...)) + "\n")
}

func (p *page) block(title, text string) {
	p.WriteString("\n" + line(title) + "\n  " + lines(text, "  ") + "\n")
}

// table aligns rows. An empty cell, or a count of zero, shows as a dash.
func (p *page) table(rows ...[]any) {
	w := tabwriter.NewWriter(p, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, value := range row {
			cells[i] = cmp.Or(line(cell(value)), "-")
		}
		_, _ = fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	_ = w.Flush() // into memory
}

// section adds a table after an empty line, unless it has only its heads.
func (p *page) section(rows [][]any) {
	if len(rows) > 1 {
		p.say("")
		p.table(rows...)
	}
}

// fields lays out pairs of label and value, less the empty ones.
func (p *page) fields(pairs ...[]any) {
	p.table(slices.DeleteFunc(pairs, func(pair []any) bool { return cell(pair[1]) == "" })...)
}

func cell(value any) string {
	switch v := value.(type) {
	case time.Time:
		if v.IsZero() {
			return ""
		}
		return v.Format("2006-01-02 15:04:05.000Z07:00")
	case int64:
		if v == 0 {
			return ""
		}
	case *int64:
		if v == nil {
			return ""
		}
		return strconv.FormatInt(*v, 10)
	}
	return fmt.Sprint(value)
}

// A report is the result of a command. The zero report prints nothing.
type report struct {
	// value is printed as JSON, or else write lays it out.
	value any
	write func(*page)
	// hint follows on standard error.
	hint string
	// verdict is the command's error, although it has a result.
	verdict error
}

// print takes what a command has returned.
func (c *cli) print(r report, err error) error {
	switch {
	case err != nil || r.write == nil:
		return err
	case c.json:
		err = c.printJSON(r.value, "  ")
	default:
		var p page
		r.write(&p)
		_, err = p.WriteTo(c.out)
	}
	if r.hint != "" {
		c.tell("%s", r.hint)
	}
	return errors.Join(r.verdict, err)
}

// reportOf is for a value that has a layout of its own.
func reportOf[T any](value T, write func(*page, T)) report {
	return report{value: value, write: func(p *page) { write(p, value) }}
}

// continuedAt names the next page of a list, if there is one.
func (r report) continuedAt(next string) report {
	if next != "" {
		r.hint = "There are more: add --after " + next
	}
	return r
}

// list reports items as a table, whose heads are separated by commas.
func list[T any](items []T, none, heads string, row func(T) []any) report {
	return report{value: items, write: func(p *page) {
		if len(items) == 0 {
			p.say("%s", none)
		} else {
			p.table(rows(items, heads, row)...)
		}
	}}
}

// emptyOr keeps a filter that matches nothing from passing for an empty list.
func emptyOr(empty string, filtered bool) string {
	if filtered {
		return "No match. Leave out the filter to see all."
	}
	return empty
}

// done reports a change.
func done(format string, args ...any) report {
	text := fmt.Sprintf(format, args...)
	return report{value: map[string]string{"result": text}, write: func(p *page) { p.say("%s", text) }}
}

// change calls do, and reports the outcome, or that it was so already.
func change(a *admin.Admin, outcome string, do func(*admin.Admin) error) (report, error) {
	changed, err := a.Changed(do)
	if !changed {
		outcome = "Already done. " + outcome
	}
	return done("%s", outcome), err
}

func rows[T any](items []T, heads string, row func(T) []any) [][]any {
	all := make([][]any, 1, 1+len(items))
	for head := range strings.SplitSeq(heads, ",") {
		all[0] = append(all[0], head)
	}
	for _, item := range items {
		all = append(all, row(item))
	}
	return all
}

// printJSON also escapes the control characters that JSON allows in a string.
func (c *cli) printJSON(value any, indent string) error {
	var encoded, safe bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetIndent("", indent)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	for _, r := range encoded.String() {
		if r == '\n' || unicode.IsGraphic(r) {
			safe.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&safe, `\u%04x`, unit)
		}
	}
	_, err := safe.WriteTo(c.out)
	return err
}
