package main

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/admin"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/internal/testenv/testkeys"
	"github.com/millrace-go/millrace/outbox"
	"github.com/millrace-go/millrace/router"
)

// Promise: Encryption.
func TestOnlyAnOperatorWithTheKeyCorrectsASealedEntry(t *testing.T) {
	const variable, broken = "MILLRACE_TEST_KEY", "one, from card 4111111111111111"
	secret, db := base64.StdEncoding.EncodeToString(testkeys.Secret("k1")), testenv.NewDatabase(t, "sqlite")
	b := newBank(t, db, "{kind: sql}")
	b.configure(fmt.Sprintf("encryption: %s\n", router.EncryptionConfig{
		Topics: map[string]string{b.topic.Name(): "require"}, KeyVariables: map[string]string{"k1": variable}, CurrentKey: "k1",
	}))
	t.Setenv(variable, secret)
	b.start()
	_, err := router.NewTopic[[]byte](b.topic.Name()).Send(t.Context(), b.Router(), []byte(broken), outbox.ID("PAY:1"))
	require.NoError(t, err)
	b.await("poison", func(h admin.HandlerStatus) bool { return h.Poison == 1 })
	require.NotContains(t, b.run(0, "poison export"), broken)
	correct := strings.Fields("poison replay 1 --payload - --yes")

	t.Setenv(variable, "")
	require.Contains(t, b.run(0, "trace PAY:1 --json"), `"sealed": true`)
	require.Contains(t, b.run(0, "poison show 1"), "sealed with key k1")
	require.Contains(t, b.run(exitRefused, "poison show 1 --unseal"), variable+" is not set")
	_, refusal := b.typing("1", exitRefused, correct...)
	require.Contains(t, refusal, variable+" is not set")

	t.Setenv(variable, secret)
	const shown = "one, from card [card ****1111]"
	require.Contains(t, b.run(0, "poison show 1 --unseal"), shown)
	download, _ := b.typing("", 0, "poison", "show", "1", "--payload", "--unseal")
	require.Equal(t, shown, download)
	b.typing("1", 0, correct...)
	b.balances(1)
	require.False(t, read[admin.Detail](b, 0, "poison show 1 --unseal").Message.Sealed)
	require.Equal(t, admin.Text("1"), *read[admin.Detail](b, 0, "poison show 1 --unseal").Corrected)
	require.Contains(t, b.run(0, "audit"), "unseal")
	require.Empty(t, db.TablesWith(t, broken))
}

func TestAnOperatorCorrectsATopicThatOnlyTheCodeSeals(t *testing.T) {
	const variable = "MILLRACE_TEST_KEY"
	t.Setenv(variable, base64.StdEncoding.EncodeToString(testkeys.Secret("k1")))
	b := newBank(t, testenv.NewDatabase(t, "sqlite"), "{kind: sql}")
	keyless, raw := b.Router(), router.NewTopic[[]byte](b.topic.Name())
	b.configure("encryption: {key_variables: {k1: " + variable + "}, current_key: k1}\n")
	b.topic = b.topic.Sealed()
	b.start()
	_, err := raw.Sealed().Send(t.Context(), b.Router(), []byte("one"))
	require.NoError(t, err)
	_, err = raw.Send(t.Context(), keyless, []byte("2"))
	require.NoError(t, err)
	b.await("poison", func(h admin.HandlerStatus) bool { return h.Poison == 2 })

	// The handler takes only sealed payloads, so both corrections must be, also that of the entry in plaintext.
	b.typing("1", 0, strings.Fields("poison replay 1 --payload - --yes")...)
	b.typing("2", 0, strings.Fields("poison replay 2 --payload - --yes")...)
	b.balances(2)
}
