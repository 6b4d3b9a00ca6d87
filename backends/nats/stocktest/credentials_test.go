//go:build integration

package stocktest_test

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/backends/nats"
	"github.com/millrace-go/millrace/internal/servers"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// This test is here so that users do not inherit the library that signs the JWTs.
func TestACredentialsFile(t *testing.T) {
	t.Parallel()
	operator, account, user := must(nkeys.CreateOperator()), must(nkeys.CreateAccount()), must(nkeys.CreateUser())
	shop, system := jwt.NewAccountClaims(must(account.PublicKey())), jwt.NewAccountClaims(must(must(nkeys.CreateAccount()).PublicKey()))
	shop.Limits.DiskStorage = jwt.NoLimit
	server, err := servers.StartNATS(t.Context(), servers.NATSOptions{Config: fmt.Sprintf(
		"operator: %q\nsystem_account: %s\nresolver: MEMORY\nresolver_preload: {%[2]s: %q, %s: %q}",
		must(jwt.NewOperatorClaims(must(operator.PublicKey())).Encode(operator)), system.Subject, must(system.Encode(operator)), shop.Subject, must(shop.Encode(operator)),
	)})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, server.Stop()) })
	file := filepath.Join(t.TempDir(), "shop.creds")
	require.NoError(t, os.WriteFile(file, must(jwt.FormatUserConfig(must(jwt.NewUserClaims(must(user.PublicKey())).Encode(account)), must(user.Seed()))), 0o600))

	declare := func(query string) error {
		backend := must(nats.Transport.New(backends.Settings{URLs: []string{server.URL() + query}}))
		defer backend.Close()
		return backend.Declare(t.Context(), backends.Subscription{Service: "shop", Handler: "ledger", Topic: "paid"})
	}
	assert.ErrorContains(t, declare(""), "Authorization Violation")
	assert.ErrorContains(t, declare("?credentials=absent.creds"), "absent.creds")
	assert.NoError(t, declare("?credentials="+url.QueryEscape(file)))
}
