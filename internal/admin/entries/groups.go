package entries

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/millrace-go/millrace/internal/admin/base"
	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/tables"
	"github.com/millrace-go/millrace/poison"
)

// Group is the poison entries of one handler that failed in the same way.
type Group struct {
	// ID selects the group: see [Selection].
	ID string `json:"id"`
	// Handler is empty for messages that were never sent.
	Handler string        `json:"handler"`
	Topic   string        `json:"topic"`
	Reason  poison.Reason `json:"reason"`
	// Pattern is the error's first line, without what varies from message to message: quoted text, and words with digits.
	// It keeps those that are codes or reasons, such as 503 in "status 503".
	Pattern string `json:"pattern"`
	Count   int    `json:"count"`
	// HeldKeys counts the entries that hold up their key.
	HeldKeys int       `json:"held_keys"`
	First    time.Time `json:"first"`
	// Latest is the newest entry.
	Latest poison.Entry `json:"latest"`
	// Job is a running job that has yet to reach some of the entries.
	Job int64 `json:"job,omitempty"`
}

const maxGroups = 1000

func groupOf(e poison.Entry) Group {
	pattern := patternOf(e.Error)
	sum := sha256.Sum256([]byte(strings.Join([]string{e.Handler, e.Topic, string(e.Reason), pattern}, "\x00")))
	return Group{ID: hex.EncodeToString(sum[:5]), Handler: e.Handler, Topic: e.Topic, Reason: e.Reason, Pattern: pattern, First: e.At}
}

// Groups sorts the selected entries by handler and error, largest group first. Past 1,000 groups,
// the remaining entries share one that has no id, handler or reason.
func (a Admin) Groups(ctx context.Context, s Selection) ([]Group, error) {
	jobOf, err := a.awaitedByJobs(ctx)
	if err != nil {
		return nil, err
	}
	groups, at := []Group{}, map[string]int{}
	for e, err := range Selected(ctx, a.Scope, s) {
		if err != nil {
			return nil, err
		}
		g := groupOf(e)
		if _, seen := at[g.ID]; !seen && len(groups) >= maxGroups {
			g = Group{Pattern: "(other errors)", First: e.At}
		}
		i, seen := at[g.ID]
		if !seen {
			i = len(groups)
			at[g.ID], groups = i, append(groups, g)
		}
		groups[i].Count, groups[i].Job = groups[i].Count+1, cmp.Or(groups[i].Job, jobOf[e.ID])
		if groups[i].Latest = e; e.HoldsKey {
			groups[i].HeldKeys++
		}
	}
	slices.SortStableFunc(groups, func(a, b Group) int { return cmp.Compare(b.Count, a.Count) })
	return groups, nil
}

// awaitedByJobs maps each entry that a running job has not reached to that job.
func (a Admin) awaitedByJobs(ctx context.Context) (map[int64]int64, error) {
	running, err := tables.Jobs.Running(ctx, a.DB.Pool(), a.Config.Service)
	jobOf := map[int64]int64{}
	for _, j := range running {
		if j.Action == "replay" || j.Action == "discard" {
			ids, _, _ := tables.Jobs.Entries(ctx, a.DB.Pool(), j) // a damaged job must not hide the poison
			for _, id := range ids[min(j.Position(), len(ids)):] {
				jobOf[id] = j.ID
			}
		}
	}
	return jobOf, err
}

var (
	// varying finds quoted text, and words with a digit. A UUID's parts may have none.
	varying = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\B'[^']*'|[\w-]*\d[\w-]*`)
	// label is what comes before a code or a reason.
	label = regexp.MustCompile(`(?i)(status|code|reason|errno|sqlstate|error|http|declined|rejected|refused)"?\s?[:=]?\s?$`)
	// beforeStatus is what may come before an HTTP status.
	beforeStatus = regexp.MustCompile(`(?i)(^|[:(\[=]|\b(returned|answered|responded|replied|received|said|says|got|with|response))\s?$`)
	// constant is a quoted name such as "card_expired".
	constant = regexp.MustCompile(`^["'][A-Za-z]+(_[A-Za-z]+)+["']$`)
)

// patternOf returns an error's first line, without what varies from message to message.
func patternOf(text string) string {
	line, _, _ := strings.Cut(envelope.Clip(text, 500), "\n")
	var pattern strings.Builder
	done := 0
	for _, at := range varying.FindAllStringIndex(line, -1) {
		before, part, after := line[max(0, at[0]-16):at[0]], line[at[0]:at[1]], line[at[1]:]
		switch quoted := part[0] == '"' || part[0] == '\''; {
		case quoted && !isReason(before, part, after):
			part = `"…"`
		case !quoted && !isCode(before, part, after):
			part = "#"
		}
		pattern.WriteString(line[done:at[0]] + part)
		done = at[1]
	}
	return envelope.Text(pattern.String()+line[done:], 200)
}

// isReason also keeps the names in a JSON object, so that its reasons can be read.
func isReason(before, quoted, after string) bool {
	const longest = 40
	if len(quoted) > longest {
		return false
	}
	if strings.ContainsAny(quoted, "0123456789") {
		return isCode(before, quoted[1:len(quoted)-1], after)
	}
	isName := strings.HasPrefix(after, ":") && strings.HasSuffix(strings.TrimSpace(before), "{") || label.MatchString(quoted)
	return isName || constant.MatchString(quoted) || label.MatchString(before)
}

// isCode goes by the words around a number, because 402 can as well be an order's.
func isCode(before, word, after string) bool {
	const longest = 6
	if len(word) > longest {
		return false
	}
	n, _ := strconv.Atoi(word)
	if name := http.StatusText(n); n >= 400 && name != "" && (beforeStatus.MatchString(before) || strings.HasPrefix(base.Fold(after), base.Fold(name))) {
		return true
	}
	return label.MatchString(before)
}

// Commonest returns the place of the first error that is of the most common kind. It is 0 if there are none.
func Commonest(errors []string) (first int) {
	patterns, counts := make([]string, len(errors)), map[string]int{}
	for i, text := range errors {
		patterns[i] = patternOf(text)
		counts[patterns[i]]++
	}
	for i, pattern := range patterns {
		if counts[pattern] > counts[patterns[first]] {
			first = i
		}
	}
	return first
}
