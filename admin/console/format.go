package console

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"html/template"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/admin/entries"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/mask"
	"github.com/millrace-go/millrace/internal/seal"
)

// formats return plain strings only, so that html/template escapes all of them.
var formats = template.FuncMap{
	"text":      func(s any) string { return visible(fmt.Sprintf("%s", s)) },
	"brief":     brief,
	"comma":     comma,
	"deref":     func(n *int64) int64 { return *n },
	"plural":    plural,
	"size":      func(n int) string { return humanize.IBytes(uint64(n)) },
	"seconds":   func(s float64) string { return length(time.Duration(s * float64(time.Second))) },
	"stamp":     func(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05.000 UTC") },
	"clock":     func(t time.Time) string { return t.UTC().Format("15:04:05.000") },
	"date":      func(t time.Time) string { return t.UTC().Format(time.DateOnly) },
	"tone":      func(state any) string { return tones[fmt.Sprint(state)] },
	"link":      func(page string, pairs ...any) string { return link(page, nil, pairs...) },
	"relink":    link,
	"subjectOf": subjectOf,
	"linkTo":    linkTo,
	"body":      bodyOf,
	"json":      func(state json.RawMessage) body { return bodyOf(admin.Text(state)) },
}

// tones colours the states of messages, poison entries, saga instances and their steps. The rest are grey.
var tones = map[string]string{
	"consumed": "good", "replayed": "good", "dead": "bad", "open": "bad", "send failed": "warn", "consume failed": "warn", "postponed": "warn",
	"-": "bad", "+": "good", "sending": "info", "sent": "info", "scheduled": "info", "prepared": "info",
	"completed": "good", "done": "good", "stuck": "bad", "undoing": "warn", "refused": "warn", "running": "info",
}

// visible keeps the lines of a text.
func visible(s string) string { return mask.Visible(s, "\n\t") }

// brief returns the start of an error, for a list.
func brief(s string) string {
	line, _, _ := strings.Cut(s, "\n")
	return visible(envelope.Text(line, 240))
}

// comma takes any size of integer, as templates have them.
func comma(n any) string {
	i, _ := strconv.ParseInt(fmt.Sprint(n), 10, 64)
	return humanize.Comma(i)
}

func plural(n any, noun string) string {
	if comma(n) != "1" {
		noun += "s"
	}
	return comma(n) + " " + noun
}

// length gives a duration as precisely as a glance can use.
func length(d time.Duration) string {
	switch s := int(d.Abs().Seconds()); {
	case s < 1:
		return fmt.Sprintf("%dms", d.Abs().Milliseconds())
	case s < 10:
		return fmt.Sprintf("%.1fs", d.Abs().Seconds())
	case s < 60:
		return fmt.Sprintf("%ds", s)
	case s < 3600:
		return fmt.Sprintf("%dm %ds", s/60, s%60)
	case s < 86400:
		return fmt.Sprintf("%dh %dm", s/3600, s/60%60)
	default:
		return fmt.Sprintf("%dd %dh", s/86400, s/3600%24)
	}
}

// ago says how long before now t is, on the database's clock.
func (c *Console) ago(t time.Time) string {
	switch d := time.Since(t) + time.Duration(c.clockOffset.Load()); {
	case d.Abs() < 10*time.Second:
		return "just now"
	case d < 0:
		return "in " + length(d)
	default:
		return length(d) + " ago"
	}
}

// link returns the address of a page: base, changed by pairs of name and value. An empty value removes the name.
// Ids travel in addresses, never in form fields, whose line breaks and stray bytes a browser rewrites.
func link(page string, base url.Values, pairs ...any) string {
	query := url.Values{}
	maps.Copy(query, base)
	query.Del("done")
	query.Del("ticked")
	for pair := range slices.Chunk(pairs, 2) {
		query.Set(fmt.Sprint(pair[0]), fmt.Sprint(pair[1]))
	}
	maps.DeleteFunc(query, func(_ string, values []string) bool { return values[0] == "" })
	return strings.TrimSuffix(page+"?"+query.Encode(), "?")
}

// body is a payload, ready to show.
type body struct {
	Text, Kind string
	Size       int
	Cut        bool
	// Editable says that a text field would give back what it was given.
	Editable bool
}

const maxShown = 64 << 10

func bodyOf(payload admin.Text) body {
	b := body{Text: string(payload), Kind: "text", Size: len(payload), Cut: len(payload) > maxShown}
	if id := seal.KeyID([]byte(payload)); id != "" {
		return body{Text: "Sealed with key " + id + ".", Kind: "ciphertext", Size: b.Size}
	}
	if !utf8.ValidString(b.Text) {
		const shown = maxShown / 16
		b.Kind, b.Text, b.Cut = "binary", hex.Dump([]byte(b.Text[:min(b.Size, shown)])), b.Size > shown
		return b
	}
	if b.Cut {
		b.Text = envelope.Clip(b.Text, maxShown)
	} else if text, isJSON := entries.Indented(b.Text); isJSON {
		b.Kind, b.Text = "JSON", text
	}
	shown := visible(b.Text)
	b.Text, b.Editable = shown, !b.Cut && shown == b.Text
	return b
}
