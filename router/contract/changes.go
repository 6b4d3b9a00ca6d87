package contract

import (
	"fmt"
	"slices"

	"github.com/millrace-go/millrace/internal/catalog"
	"github.com/millrace-go/millrace/internal/codec"
	"github.com/millrace-go/millrace/internal/wire"
)

// succeed lists what d breaks of the document before it. It takes over what only that one knows, such as the schemas of old versions.
func (d *document) succeed(before *document) (breaks []string) {
	if before.Info != nil {
		d.Info = before.Info
	}
	d.Servers = before.Servers
	for _, key := range before.sorted() {
		was, now := before.Components.Messages[key], d.Components.Messages[key]
		if now == nil {
			breaks = append(breaks, key+": "+d.explainLoss(was))
			continue
		}
		problems := changedFacts(was.Facts, now.Facts)
		if now.upcast {
			problems = append(problems, prefixed("its upcaster cannot read it: ", unreadable(was, now, otherType))...)
			now.ContentType, now.Payload = was.ContentType, was.Payload
		} else {
			problems = append(problems, prefixed("stored messages: ", unreadable(was, now, nextRelease))...)
			if was.Facts.Sent || was.Facts.State { // during a deploy, the last release reads the state too
				problems = append(problems, prefixed("readers: ", unreadable(now, was, lastRelease))...)
			}
		}
		breaks = append(breaks, prefixed(key+": ", problems)...)
	}
	return breaks
}

func (d *document) explainLoss(was *message) string {
	for _, key := range slices.Backward(d.sorted()) {
		switch now := d.Components.Messages[key].Facts; {
		case now.subject() != was.Facts.subject():
		case now.Version > was.Facts.Version:
			return fmt.Sprintf("the code has version %d, and no upcaster from this one", now.Version)
		default:
			return fmt.Sprintf("the code has gone back to version %d, and cannot read this one", now.Version)
		}
	}
	return "the code no longer has " + was.Facts.subject() + ". To rename it, use Formerly"
}

// changedFacts finds the changes that no upcaster can help with.
func changedFacts(was, now facts) (problems []string) {
	switch {
	case was.Sealed && !now.Sealed:
		problems = append(problems, "it is no longer sealed, and its readers may refuse plaintext")
	case !was.Sealed && now.Sealed && was.Sent:
		problems = append(problems, "it is now sealed, so its readers need the key first")
	}
	switch before, after := was.CloudEvents, now.CloudEvents; {
	case before == nil && after != nil && after.Structured && was.Sent:
		problems = append(problems, "it is now a structured CloudEvent, so its readers need WithCloudEvents first")
	case before == nil:
	case after == nil:
		problems = append(problems, "it is no longer a CloudEvent")
	case before.Type != after.Type:
		problems = append(problems, fmt.Sprintf("its CloudEvents type was %q, and is %q", before.Type, after.Type))
	case was.Sent && before.Source != after.Source:
		problems = append(problems, fmt.Sprintf("its CloudEvents source was %q, and is %q, so a copy of an earlier event would take effect again", before.Source, after.Source))
	case was.Sent && !before.Structured && after.Structured:
		problems = append(problems, "it is now a structured CloudEvent, and its readers may know only the binary mode")
	}
	return problems
}

func unreadable(written, read *message, by reader) []string {
	if wire.CheckContent(written.ContentType, read.ContentType) != nil {
		return []string{fmt.Sprintf("it is written as %q, and read as %q", written.ContentType, read.ContentType)}
	}
	if by == lastRelease && written.Payload == nil && read.Payload != nil {
		return []string{"it no longer has a schema, so nothing says that its fields stay"}
	}
	return compare(written.Payload, read.Payload, by)
}

// checkUpcasters fails if the next step cannot read what an upcaster writes.
func checkUpcasters(c catalog.Message) error {
	for i, upcast := range c.Upcasters {
		if _, to := codec.UpcastTypes(upcast); to != nil {
			version := oldest(c) + i
			next := messageOf(c, version+1)
			if problems := unreadable(&message{ContentType: "application/json", Payload: codec.SchemaOf(to)}, next, otherType); problems != nil {
				return fmt.Errorf("the upcaster of %s from version %d does not write version %d:\n%s", next.Facts.subject(), version, version+1, list(problems))
			}
		}
	}
	return nil
}

// readBy lists why a consumer's topic cannot read what the document's service sends on it.
// If that service answers a request, it must also be able to read the request.
func (d *document) readBy(c catalog.Message) (problems []string) {
	sent, answers := d.find(c, func(f facts) bool { return f.Sent && !f.Answer }), d.find(c, func(f facts) bool { return f.Sent && f.Answer })
	if c.Answer == nil && sent == nil {
		return []string{"it does not send " + facts{Topic: c.Topic, Event: c.Event}.subject()}
	}
	for _, key := range sent {
		problems = append(problems, prefixed(key+": ", readable(d.Components.Messages[key], c))...)
	}
	if c.Answer == nil {
		return problems
	}
	for _, key := range answers {
		problems = append(problems, prefixed(key+": ", readable(d.Components.Messages[key], *c.Answer))...)
	}
	switch {
	case answers != nil:
		return append(problems, d.reads(c, false)...)
	case sent == nil:
		return []string{"it neither asks nor answers " + facts{Topic: c.Topic, Event: c.Event}.subject()}
	}
	return append(problems, d.reads(*c.Answer, true)...)
}

// find returns the keys of some of a topic's messages.
func (d *document) find(c catalog.Message, wanted func(facts) bool) (keys []string) {
	for _, key := range d.sorted() {
		if f := d.Components.Messages[key].Facts; wanted(f) && f.Topic == c.Topic && (c.Event == "" || f.Event == "" || f.Event == c.Event) {
			keys = append(keys, key)
		}
	}
	return keys
}

// reads lists why the document's service cannot read a request or an answer that the code sends.
func (d *document) reads(c catalog.Message, answer bool) (problems []string) {
	ours := messageOf(c, c.Version)
	ours.Facts.Answer = answer
	keys := d.find(c, func(f facts) bool { return f.Answer == answer && f.Version == c.Version })
	if keys == nil {
		return []string{fmt.Sprintf("it does not read version %d of %s", c.Version, ours.Facts.subject())}
	}
	for _, key := range keys {
		problems = append(problems, prefixed(key+": that service cannot read ours: ", unreadable(ours, d.Components.Messages[key], otherType))...)
	}
	return problems
}

func readable(sent *message, c catalog.Message) (problems []string) {
	switch version := sent.Facts.Version; {
	case version > c.Version:
		return []string{fmt.Sprintf("the topic knows only up to version %d: raise it with WithVersion", c.Version)}
	case version < oldest(c):
		return []string{fmt.Sprintf("the topic's upcasters start at version %d: add the missing ones", oldest(c))}
	}
	if c.Sealed && !sent.Facts.Sealed {
		problems = append(problems, "it is plaintext, and the topic is sealed")
	}
	switch theirs, ours := sent.Facts.CloudEvents, c.CloudEvents; {
	case theirs == nil:
	case ours == nil && theirs.Structured:
		problems = append(problems, "it is a structured CloudEvent: call WithCloudEvents on the topic")
	case ours != nil && ours.Type != theirs.Type:
		problems = append(problems, fmt.Sprintf("its CloudEvents type is %q, and the topic's is %q", theirs.Type, ours.Type))
	}
	if err := checkUpcasters(c); err != nil {
		problems = append(problems, err.Error())
	}
	return append(problems, unreadable(sent, messageOf(c, sent.Facts.Version), otherType)...)
}

func prefixed(prefix string, lines []string) []string {
	for i := range lines {
		lines[i] = prefix + lines[i]
	}
	return lines
}
