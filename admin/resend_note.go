package admin

import (
	"context"
	"fmt"
)

// whyNotResent says what a resend to one handler leaves out, or why it found nothing. It returns "" if there is nothing to say.
// The history is a's, and the handler is in home's database.
func (a *Admin) whyNotResent(ctx context.Context, home *Admin, w Window, matched int) (string, error) {
	subs, err := home.recorded(ctx, w)
	if err != nil {
		return "", err
	}
	sub := subs[0]
	wayOut := fmt.Sprintf("stop it everywhere, run `millrace subscription remove %s`, and start it with `handlers.%[1]s.backfill` set. Its inbox drops what it has had.", sub.Handler)
	if home != a {
		wayOut = "add a relay with `backfill` to service " + a.cfg.Service + ", as the manual's page on backfill shows."
	}
	w.Topic = sub.Topic
	for first, err := range a.history(ctx, w, nil) {
		switch {
		case err != nil:
			return "", err
		case first.SentAt.Before(sub.Since):
			return fmt.Sprintf("Resend leaves out what was sent before %s, when handler %q subscribed or changed its tags. To give it those messages, %s",
				stamp(sub.Since), sub.Handler, wayOut), nil
		case matched == 0:
			return fmt.Sprintf("Handler %q misses nothing: each of its messages in that window is handled, waiting or poison.", sub.Handler), nil
		}
		return "", nil
	}
	return fmt.Sprintf("The history of service %s has no message of topic %s in that window. If another service publishes it, resend with the config of that service.",
		a.cfg.Service, sub.Topic), nil
}

// whyNotResent asks in the publisher's database first, and then in the others. The note is only advice, so a failure gives none.
func (f *Fleet) whyNotResent(ctx context.Context, from *Admin, w Window, matched int) string {
	if note, err := from.whyNotResent(ctx, from, w, matched); err == nil {
		return note
	}
	for _, service := range f.Services() {
		if home, err := f.Admin(ctx, service); err == nil {
			if note, err := from.whyNotResent(ctx, home, w, matched); err == nil {
				return note
			}
		}
	}
	return ""
}
