// Package contract keeps a service's messages in an AsyncAPI 3 document, and fails a test on a change that would break
// a reader or a stored message. It is for tests only. See docs/testing.md.
package contract

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/millrace-go/millrace/internal/catalog"
	"github.com/millrace-go/millrace/internal/instance"
	"github.com/millrace-go/millrace/router"
)

// A Topic is any [router.Topic], event of a stream, or [router.Request].
type Topic interface{ Describe() catalog.Message }

// Check compares a service with its committed document. It finds the handlers, schedules and sagas that are registered on r.
// Pass the topics that the service publishes and the requests that it asks, because a router learns those only as it runs.
//
// A change that breaks something fails the test, and leaves the file as it is. After any other change, Check writes the file and
// fails once, so that you commit it. If the environment variable CI is set, it never writes.
func Check(t testing.TB, file string, r *router.Router, published ...Topic) {
	t.Helper()
	if err := check(file, r, published, os.Getenv("CI") == ""); err != nil {
		t.Errorf("contract: %s: %v", file, err)
	}
}

func check(file string, r *router.Router, published []Topic, mayWrite bool) error {
	now, err := describe(r.Admin().Service(), instance.Of(r.Store()), published)
	if err != nil {
		return err
	}
	before, err := load(file)
	if errors.Is(err, fs.ErrNotExist) {
		before = &document{}
	} else if err != nil {
		return err
	}
	if breaks := now.succeed(before); len(breaks) > 0 {
		return fmt.Errorf("the code breaks this contract:\n%s\n"+
			"To change a type, raise its version with WithVersion and an upcaster. If nothing reads or stores a message any more, delete it under components.messages",
			list(breaks))
	}
	text, err := now.marshal()
	switch {
	case err != nil:
		return err
	case sameYAML(text, before.text):
		return nil
	case !mayWrite:
		return errors.New("the file is missing or out of date: run this test without the environment variable CI, and commit the file")
	}
	if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, text, 0o644)); err != nil {
		return err
	}
	return errors.New("the file was missing or out of date, and is now written: commit it. No change breaks the contract, so the next run passes")
}

// Reads fails the test unless the topics can read all that another service sends on them. The file is the one that [Check] wrote there.
// A consumer's type may have fewer fields than the publisher's. For a request, each side must be able to read the other.
func Reads(t testing.TB, file string, topics ...Topic) {
	t.Helper()
	if err := reads(file, topics); err != nil {
		t.Errorf("contract: %s: %v", file, err)
	}
}

func reads(file string, topics []Topic) error {
	if len(topics) == 0 {
		return errors.New("there is nothing to check: pass the topics that this service takes from that one")
	}
	publisher, err := load(file)
	if err != nil {
		return err
	}
	var problems []string
	for _, topic := range topics {
		m := topic.Describe()
		if m.Mistake != nil {
			return m.Mistake
		}
		problems = append(problems, publisher.readBy(m)...)
	}
	if len(problems) > 0 {
		return fmt.Errorf("this service does not fit that one:\n%s", list(problems))
	}
	return nil
}

func list(lines []string) string { return "  - " + strings.Join(lines, "\n  - ") }
