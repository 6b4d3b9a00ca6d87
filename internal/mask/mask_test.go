package mask_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/mask"
)

// In these texts the secret is between « and ».
var credentials = []string{
	`dial postgres://shop:«hunter2»@db:5432/shop?sslmode=require: refused`,
	`Post "https://shop:«hunter2»@pay.example/v1?x=1": EOF`,
	`redis://:«hunter2»@cache:6379 and amqp://a:«b»@one,amqps://c:«d»@two`,
	`postgres://shop@azure:«p@ss/w#r?d:%zz»@db/shop`,
	`amqp://shop:«12/34»@broker`,
	`mongodb+srv://shop:«4242424242424242»@db`,
	`parse "postgres://shop:«two words\" more»@db": bad`,
	`{"url":"https:\/\/shop:«hunter2»@pay.example\/v1","to":"ada@example.com"}`,
	`https://«ghp_abc»@git.example:443/x https://«sk_live_abc»:@pay.example`,
	`open shop:«hunter2»@tcp(db:3306)/shop?parseTime=true`,
	`dsn="shop:«p@ss:w/rd»@unix(/run/mysql.sock)/shop" shop:«hunter2»@/shop shop:«hunter2»@db:3306 shop:«hunter2»@db/shop`,
	`shop:«two words»@tcp(db)/shop shop:«p@ss/w@(rd»@tcp(db)/shop`,
	`host=db user=shop password=«hun&t;er2» dbname=shop`,
	`host=db password = '«it\'s two»' sslpassword=«x» PGPASSWORD=«y»`,
	`Server=db;User Id=shop;Password=«two words»;Pwd={«a;b»};Database=shop`,
	`jdbc:mysql://db:3306/shop?user=shop&password=«hunter2»&ssl=true`,
	`file:shop.db?_auth_user=shop&_auth_pass=«hunter2»`,
	`GET /v1?access_token=«abc»&order=7&token=«def»&api_key=«ghi»`,
	`{"clientSecret": "«a\"b»", "refresh_token":"«c»","password":null}`,
	`body "{\"password\":\"«hunter2»\",\"user\":\"shop\"}"`,
	`{User:shop Password:«hunter» Host:db} X-Api-Key: «k3y-abcdef»`,
	`Authorization: Bearer «sk_live_51Habc.def~/+==»`,
	`map[Authorization:[Bearer «abc»] Accept:[*/*]] {"authorization":"bearer «abc»"}`,
	`401 for BEARER  «secret», bearer «a1b2», Bearer%20«a1b2»&x, bearer token "«a1b2c3»" and bearer token: «a1b2c3»`,
	`Authorization: Basic «c2hvcDpodW50ZXIy»`,
	`token «eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln-_x». It has expired`,
}

// Promise: Redaction.
func TestCredentialsAreMasked(t *testing.T) {
	for _, marked := range credentials {
		var text, want string
		for piece := range strings.SplitSeq(marked, "»") {
			plain, secret, found := strings.Cut(piece, "«")
			if text, want = text+plain+secret, want+plain; found {
				want += "xxxxx"
			}
		}
		assert.Equal(t, want, mask.Secrets(text))
		assert.Equal(t, want, mask.Secrets(want), "a second pass")
	}
}

func TestAURLThatDoesNotParseShowsNoPartOfItsPassword(t *testing.T) {
	_, err := url.Parse(fmt.Sprintf("postgres://shop:%s@db/shop", "hunter/two"))
	require.ErrorContains(t, err, `port ":hunter"`)
	assert.NotRegexp(t, "hunter|two", mask.Secrets(err.Error()))
}

func TestOtherTextIsLeftAlone(t *testing.T) {
	for _, text := range []string{
		"https://pay.example:8443/users/ada@example.com?to=bob@example.com", "postgres://db:5432/shop?user=shop@azure", "http://[::1]:80/a@b",
		`{"url":"https://pay.example:443","to":"ada@example.com"}`, `"https://pay.example: ask ada@example.com"`, "ssh://git@git.example:22/x",
		"mailto:ada@example.com", "dial: shop@tcp(db:3306)/shop", "Access denied for user 'shop'@'db' (using password: YES)", "file:/go/example.com/pay@v1.2.0/pay.go:12",
		"write amqp://USER:PASSWORD@HOST:5672/", "wrong password: try again", "password authentication failed", "read secret: not found",
		"missing bearer token", "Bearer token has expired", `Bearer realm="pay", error="invalid_token"`, "the bearer must sign", "a basic plan",
		"idempotency_key=a1b2c3 page_token=a1b2c3 key: account-7 invalid_token=true", "eyJhbGciOiJIUzI1NiJ9", "", ":", "@", "Bearer ", "password=", "://",
	} {
		assert.Equal(t, text, mask.Secrets(text))
	}
}

func TestAHeadersNameSaysWhatItsValueIs(t *testing.T) {
	for _, c := range [][3]string{
		{"order_id", "4000123412341234", "4000123412341234"}, {"note", "4000123412341234", "[card ****1234]"},
		{"X-Api-Key", "two words", "xxxxx"}, {"Authorization", "Basic abcd", "Basic xxxxx"}, {"a:b", "c@tcp(d)", "c@tcp(d)"},
	} {
		assert.Equal(t, c[2], mask.Named(c[0], c[1]))
	}
}

func TestALoggerMasksErrorsAndLeavesIdsAlone(t *testing.T) {
	const number = "4242424242424242"
	var out bytes.Buffer
	plain := slog.New(slog.NewTextHandler(&out, nil))
	mask.Logger(plain).With("cause", errors.New(number)).Warn("failed", "error", number, slog.Group("client", "err", errors.New(number)), "id", number)
	assert.Contains(t, out.String(), `cause="[card ****4242]" error="[card ****4242]" client.err="[card ****4242]" id=`+number)

	mask.Logger(mask.Hook(nil).Logger(plain).With("handler", "ledger")).Warn("failed", "error", number)
	assert.Contains(t, out.String(), "error="+number, "the store has turned masking off")
}

func TestRestore(t *testing.T) {
	const a, b = "4242424242424242", "4000000000024242" // they end alike
	two := `{"from":"` + a + `","to":"` + b + `"}`
	require.JSONEq(t, `{"from":"[card ****4242 #1]","to":"[card ****4242 #2]"}`, mask.Payload(two))
	for _, c := range []struct{ name, original, edited, want string }{
		{"another field", `{"pan":"4242 4242 4242 4242","n":1}`, `{"n":2, "pan":"[card ****4242]"}`, `{"n":2, "pan":"4242 4242 4242 4242"}`},
		{"a number", `{"pan":` + a + `}`, `{"card":"[card ****4242]","note":"was [card ****4242]"}`, `{"card":` + a + `,"note":"was ` + a + `"}`},
		{"a number made a string", `{"pan":` + a + `}`, `{"pan":"[card ****4242 as text]"}`, `{"pan":"` + a + `"}`},
		{"a new card", `{"pan":` + a + `}`, `{"pan":` + b + `}`, `{"pan":` + b + `}`},
		{"the first of two removed", two, `{"to":"[card ****4242 #2]"}`, `{"to":"` + b + `"}`},
		{"a mask in the original", a + " [card ****4242]", "[card ****4242] [card ****4242 #1]", "[card ****4242] " + a},
		{"binary", "\x0a\x10" + a + "\xff\x01", "\x0a\x10[card ****4242]\xff\x02", "\x0a\x10" + a + "\xff\x02"},
		{"either of two", two, `{"to":"[card ****4242]"}`, ""},
		{"other digits", a, "[card ****1111]", ""},
		{"a damaged mask", a, "[card ****4242", ""},
		{"the end of a mask", a, "****4242", ""},
		{"another entry's mask", "{}", "[card ****4242]", ""},
		{"a hook that failed", "{}", mask.Failed, ""},
	} {
		got, err := mask.Restore(c.original, c.edited)
		assert.Equal(t, c.want, got, c.name)
		assert.Equal(t, c.want == "", err != nil, c.name)
	}
}

func FuzzMasks(f *testing.F) {
	for _, seed := range append(credentials, `{"a":[4242424242424242,"4242424242424242","4242 4242 4242 4242\\","[card ****4242 #1]"]}`) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		mask.Secrets(text) // it must not panic
		shown := mask.Payload(text)
		if json.Valid([]byte(text)) && strings.ContainsAny(text, `{["`) {
			require.True(t, json.Valid([]byte(shown)), shown)
		}
		whole, err := mask.Restore(text, shown)
		require.NoError(t, err)
		require.Equal(t, text, whole)
	})
}

func BenchmarkSecrets(b *testing.B) {
	const usual = `book order 1798765432123456: Post "https://pay.example:8443/v1/charges": context deadline exceeded`
	for name, text := range map[string]string{
		"usual":       usual,
		"secrets":     `Post "https://shop:hunter2@pay.example/v1/charges" with Bearer sk_9f8e7d: card 4242 4242 4242 4242 was declined`,
		"near misses": strings.Repeat("Basic+bearer+realm=@(://", 10_000), // the work must stay linear
		"1MB":         strings.Repeat(usual, 10_000),
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			b.ReportAllocs()
			for b.Loop() {
				mask.Secrets(text)
			}
		})
	}
}

func BenchmarkLogLine(b *testing.B) {
	plain, err := slog.New(slog.NewJSONHandler(struct{ io.Writer }{io.Discard}, nil)), fmt.Errorf("book order 17: %w", io.ErrUnexpectedEOF)
	for name, log := range map[string]*slog.Logger{"plain": plain, "masked": mask.Logger(plain)} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				log.Warn("attempt failed", "id", "order-17", "attempt", 2, "error", err)
			}
		})
	}
}
