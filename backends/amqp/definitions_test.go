//go:build integration

package amqp_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/url"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// definitions makes the private broker load its users and policies at start-up, which costs less than rabbitmqctl.
func definitions(t *testing.T) string {
	path, err := filepath.Abs("testdata/definitions.json")
	require.NoError(t, err)
	return "load_definitions = " + path + "\n"
}

const (
	tokenConfig = "auth_backends.1 = internal\nauth_backends.2 = rabbit_auth_backend_oauth2\n"
	signingKey  = "this key signs only test tokens!"
)

var encode = base64.RawURLEncoding.EncodeToString

// advancedConfig has the signing key, and makes the broker retry a held dead letter after 2 s instead of 3 minutes.
func advancedConfig() string {
	return fmt.Sprintf(`[{rabbit, [{dead_letter_worker_publisher_confirm_timeout, 2000}]}, {rabbitmq_auth_backend_oauth2, [
		{resource_server_id, <<"rabbitmq">>},
		{key_config, [{signing_keys, #{<<"test">> => {map, #{<<"kty">> => <<"oct">>, <<"alg">> => <<"HS256">>, <<"k">> => <<"%s">>}}}}]}
	]}].`, encode([]byte(signingKey)))
}

// token returns an OAuth 2 token that allows everything until it expires.
func token(expires time.Time) string {
	claims := fmt.Sprintf(`{"sub":"app","aud":["rabbitmq"],"exp":%d,"scope":["rabbitmq.configure:*/*","rabbitmq.write:*/*","rabbitmq.read:*/*"]}`, expires.Unix())
	signed := encode([]byte(`{"alg":"HS256","typ":"JWT","kid":"test"}`)) + "." + encode([]byte(claims))
	mac := hmac.New(sha256.New, []byte(signingKey))
	mac.Write([]byte(signed))
	return signed + "." + encode(mac.Sum(nil))
}

func (f *fixture) login(user, password string) []string {
	address, err := url.Parse(f.url)
	require.NoError(f, err)
	address.User = url.UserPassword(user, password)
	return []string{address.String()}
}

// as returns the URLs for a user of testdata/definitions.json, whose password is its name.
func (f *fixture) as(user string) []string { return f.login(user, user) }
