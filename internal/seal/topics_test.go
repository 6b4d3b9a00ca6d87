package seal_test

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/seal"
	"github.com/millrace-go/millrace/internal/testenv/testkeys"
)

func configured(modes map[string]string) *seal.Sealer {
	s := seal.New(nil, slog.New(slog.DiscardHandler))
	s.Configure("shop", modes, testkeys.New("k1"))
	return s
}

func TestWhichNamesCountAsMisspelt(t *testing.T) {
	for topic, names := range map[string]map[string]bool{
		"card.charged": {
			"card.chraged": true, "Card.Charged": true, "CARD_CHARGED": true, "cardCharged": true, "card.charge": true, "cards.charge": true, "card.charged.v1": true,
			"crad.chraged": true, "charged.card": true, "cash.charged": false, "card.refunded": false, "card.given": false, "order.paid": false,
		},
		"paid":     {"piad": true, "Paid": true, "pad": true, "dead": false, "pack": false},
		"order.v2": {"order.v1": true},
	} {
		for name, misspelt := range names {
			err := configured(map[string]string{name: seal.ModeRequire}).CheckClear(topic, "")
			require.Equal(t, misspelt, err != nil, "%s and %s: %v", topic, name, err)
			require.NoError(t, configured(map[string]string{name: seal.ModeRequire, topic: seal.ModeClear}).CheckClear(topic, ""))
		}
	}
	for _, name := range []string{"deposited", "account.deposited"} {
		require.ErrorContains(t, configured(map[string]string{name: seal.ModeRequire}).CheckClear("account", "deposited"), name)
	}
}

func TestNoModeUndoesWhatTheCodeDeclares(t *testing.T) {
	for listed, want := range map[string]string{"": "require", "clear": "require", "accept": "seal", "seal": "seal", "require": "require"} {
		s := configured(map[string]string{"paid": listed})
		require.NoError(t, s.Declare("paid"))
		require.Equal(t, want, s.Mode("paid"), listed)
	}
}

// slowRecord answers a read when the test gives it an answer.
type slowRecord struct {
	seal.Record
	answers chan map[string][]string
}

func (r slowRecord) Read(context.Context) (map[string][]string, error) { return <-r.answers, nil }

func TestARunningPublisherLearnsOfSealedTopicsAndNeverWaitsForThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		record := slowRecord{answers: make(chan map[string][]string)}
		s := seal.New(record, slog.New(slog.DiscardHandler))
		publish := func() error {
			_, err := outgoing(t, s, []byte("4111"))
			return err
		}
		require.NoError(t, publish())
		require.NoError(t, publish(), "while the read is under way")
		record.answers <- map[string][]string{"paid": {"shop"}}
		synctest.Wait()
		require.ErrorContains(t, publish(), "service shop seals topic paid")

		time.Sleep(time.Minute)
		require.Error(t, publish())
		record.answers <- nil
		synctest.Wait()
		require.NoError(t, publish())
	})
}
