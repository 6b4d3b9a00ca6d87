package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/mattn/go-isatty"

	"github.com/millrace-go/millrace/admin"
)

// line escapes whatever a terminal would act on rather than show, as Go does in a string.
func line(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if unicode.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.Quote(s[:size]), `"`))
		}
		s = s[size:]
	}
	return b.String()
}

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

// show prints a result, as JSON or as write lays it out.
func (c *cli) show(result any, write func(*page)) error {
	if c.json {
		return c.printJSON(result, "  ")
	}
	var p page
	write(&p)
	_, err := p.WriteTo(c.out)
	return err
}

// list prints items as a table, whose heads are separated by commas.
func list[T any](c *cli, items []T, none, heads string, row func(T) []any) error {
	return c.show(items, func(p *page) {
		if len(items) == 0 {
			p.say("%s", none)
		} else {
			p.table(rows(items, heads, row)...)
		}
	})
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

// done reports a change.
func (c *cli) done(format string, args ...any) error {
	text := fmt.Sprintf(format, args...)
	return c.show(map[string]string{"result": text}, func(p *page) { p.say("%s", text) })
}

// change calls do, and reports the outcome, or that it was so already.
func (c *cli) change(a *admin.Admin, outcome string, do func(*admin.Admin) error) error {
	changed, err := a.Changed(do)
	switch {
	case err != nil:
		return err
	case !changed:
		return c.done("Already done. %s", outcome)
	}
	return c.done("%s", outcome)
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
