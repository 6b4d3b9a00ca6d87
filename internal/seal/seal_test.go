package seal_test

import (
	"bytes"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/fault"
	"github.com/millrace-go/millrace/internal/seal"
	"github.com/millrace-go/millrace/internal/testenv/testkeys"
)

func newSealer(t testing.TB, keys seal.Keys) *seal.Sealer {
	s := seal.New(nil, slog.New(slog.DiscardHandler))
	s.Configure("shop", map[string]string{"paid": seal.ModeRequire, "other": seal.ModeRequire}, keys)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return s
}

func outgoing(t *testing.T, s *seal.Sealer, payload []byte) ([]byte, error) {
	msg := message.NewMessage("", payload)
	err := s.Outgoing(t.Context(), "paid", msg)
	return msg.Payload, err
}

// sealedBy returns the id of the key that seals now.
func sealedBy(t *testing.T, s *seal.Sealer) string {
	t.Helper()
	sealed, err := outgoing(t, s, nil)
	require.NoError(t, err)
	return seal.KeyID(sealed)
}

// Promise: Encryption.
func TestTheDocumentedVectorOpens(t *testing.T) {
	page, err := os.ReadFile("../../docs/privacy.md")
	require.NoError(t, err)
	text := func(name string) string {
		found := regexp.MustCompile(`(?m)^` + name + `: +(.+)$`).FindSubmatch(page)
		require.NotNil(t, found, name)
		return string(found[1])
	}
	binary := func(name string) []byte {
		decoded, err := hex.DecodeString(strings.ReplaceAll(text(name), " ", ""))
		require.NoError(t, err)
		return decoded
	}
	keys := testkeys.New(text("key id"))
	keys.Set(text("key id"), binary("key"))
	s := newSealer(t, keys)
	plain, err := s.Open(t.Context(), text("topic"), binary("payload"))
	require.NoError(t, err)
	require.Equal(t, text("plaintext"), string(plain))

	// What Millrace seals opens by the page's recipe, and each payload has a key of its own.
	keysUsed := map[string]bool{}
	byRecipe := func(sealed []byte) (salt, derived, nonce []byte) {
		header := 6 + int(sealed[5])
		salt, nonce = sealed[header:header+24], sealed[header+24:header+36]
		mac := hmac.New(sha256.New, binary("key"))
		mac.Write(slices.Concat([]byte("millrace seal"), salt, []byte{1}))
		derived = mac.Sum(nil)
		block, err := aes.NewCipher(derived)
		require.NoError(t, err)
		gcm, err := cipher.NewGCM(block)
		require.NoError(t, err)
		require.Equal(t, binary("additional"), slices.Concat(sealed[:header], []byte(text("topic"))))
		again, err := gcm.Open(nil, nonce, sealed[header+36:], binary("additional"))
		require.NoError(t, err)
		require.Equal(t, plain, again)
		keysUsed[string(derived)] = true
		return salt, derived, nonce
	}
	salt, derived, nonce := byRecipe(binary("payload"))
	require.Equal(t, [][]byte{binary("salt"), binary("derived"), binary("nonce")}, [][]byte{salt, derived, nonce})
	for range 20 {
		sealed, err := s.Seal(t.Context(), "paid", text("topic"), plain)
		require.NoError(t, err)
		byRecipe(sealed)
	}
	require.Len(t, keysUsed, 21)
}

// This is the vector that was documented for version 1. The dumps in package integration hold saga state of that version.
//
// Promise: Encryption.
func TestTheFirstFormatStillOpens(t *testing.T) {
	secret, err := hex.DecodeString("000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f")
	require.NoError(t, err)
	sealed, err := hex.DecodeString("ff4d525301026b31a0a1a2a3a4a5a6a7a8a9aaab9d3a1f482bbf719d5857b2e33707de6e467f56716479885c8fa7a8d25be7")
	require.NoError(t, err)
	keys := testkeys.New("k1")
	keys.Set("k1", secret)
	s := newSealer(t, keys)
	plain, err := s.Open(t.Context(), "card.charged", sealed)
	require.NoError(t, err)
	require.JSONEq(t, `{"cents":2500}`, string(plain))
	require.Equal(t, "k1", seal.KeyID(sealed))

	for version, kind := range map[byte]fault.Kind{2: fault.Permanent, 3: fault.Own} { // a deploy may bring version 3
		sealed[4] = version
		_, err = s.Open(t.Context(), "card.charged", sealed)
		require.Error(t, err)
		require.Equal(t, kind, fault.Of(err))
	}
}

// Digests are stored, so the secret of a key must never change.
func TestEachKeyHasItsOwnSecretForDigests(t *testing.T) {
	keys := testkeys.New("k1")
	keys.Set("k2", make([]byte, 32))
	s := newSealer(t, keys)
	digestKey := func(id string) string {
		secret, err := s.DigestKey(t.Context(), id)
		require.NoError(t, err)
		return hex.EncodeToString(secret)
	}
	require.Equal(t, "ccff7d5130f1d2a05d216f66aebf50b442e535856163019fb0e6f83f87deab3f", digestKey("k2"))
	require.NotEqual(t, digestKey("k2"), digestKey("k1"))
	require.Equal(t, 2, keys.Calls())

	_, err := s.DigestKey(t.Context(), "k3")
	require.ErrorIs(t, err, seal.ErrUnknownKey)
	require.Empty(t, seal.KeyID([]byte("plaintext")))
}

// Promise: Encryption.
func TestNoChangedPayloadOpens(t *testing.T) {
	keys := testkeys.New("k1")
	keys.Set("k0", testkeys.Secret("k1")) // one flipped bit names this key, which has the same bytes
	s := newSealer(t, keys)
	sealed, err := outgoing(t, s, []byte("4111"))
	require.NoError(t, err)
	refused := func(topic string, payload []byte) {
		t.Helper()
		_, err := s.Incoming(t.Context(), topic, message.NewMessage("", payload))
		require.Error(t, err, "%x", payload)
		require.NotEqual(t, fault.Outage, fault.Of(err), "it would wait for ever")
	}
	for bit := range 8 * len(sealed) {
		changed := bytes.Clone(sealed)
		changed[bit/8] ^= 1 << (bit % 8)
		refused("paid", changed)
		refused("paid", sealed[:bit/8])
	}
	refused("paid", append(bytes.Clone(sealed), 0))
	refused("other", sealed)
}

func TestAPayloadThatLooksSealedArrivesExactly(t *testing.T) {
	s := newSealer(t, testkeys.New("k1"))
	payload := []byte{}
	for range 3 {
		sealed, err := outgoing(t, s, payload)
		require.NoError(t, err)
		opened, err := s.Incoming(t.Context(), "paid", message.NewMessage("", sealed))
		require.NoError(t, err)
		require.Equal(t, payload, opened)
		payload = sealed
	}
}

func TestKeysAreRefreshedWithoutAWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		keys := testkeys.New("k1")
		s := newSealer(t, keys)
		old, err := outgoing(t, s, nil)
		require.NoError(t, err)
		afterAMinute := func(use func()) {
			time.Sleep(time.Minute)
			began := time.Now()
			use()
			require.Zero(t, time.Since(began))
			time.Sleep(20 * time.Second)
		}

		keys.Rotate("k2")
		resume := keys.Hang()
		afterAMinute(func() { require.Equal(t, "k1", sealedBy(t, s)) })
		require.Equal(t, "k1", sealedBy(t, s), "the refresh has timed out")
		resume()
		afterAMinute(func() { sealedBy(t, s) })
		require.Equal(t, "k2", sealedBy(t, s))

		keys.Set("k1", nil)
		afterAMinute(func() {
			_, err := s.Incoming(t.Context(), "paid", message.NewMessage("", old))
			require.NoError(t, err)
		})
		_, err = s.Incoming(t.Context(), "paid", message.NewMessage("", old))
		require.ErrorIs(t, err, seal.ErrUnknownKey)
	})
}

func TestCallersShareOneShortWaitForASourceThatHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		keys := testkeys.New("k1")
		s, resume, began := newSealer(t, keys), keys.Hang(), time.Now()
		errs := make([]error, 20)
		var callers sync.WaitGroup
		for i := range errs {
			callers.Go(func() {
				for range 5 {
					_, errs[i] = outgoing(t, s, nil)
				}
			})
		}
		callers.Wait()
		require.Equal(t, 2*time.Second, time.Since(began))
		require.Equal(t, 1, keys.Calls())
		for _, err := range errs {
			require.Equal(t, fault.Outage, fault.Of(err))
		}
		resume()
		synctest.Wait()
		require.Equal(t, "k1", sealedBy(t, s))
	})
}

type faultyKeys struct {
	id  string
	key func() ([]byte, error)
}

func (k faultyKeys) Current(context.Context, string) (string, error) { return k.id, nil }
func (k faultyKeys) Key(context.Context, string) ([]byte, error)     { return k.key() }

func TestAFaultySourceIsAnOutage(t *testing.T) {
	for want, keys := range map[string]faultyKeys{
		"it has 16 bytes":     {"k1", func() ([]byte, error) { return make([]byte, 16), nil }},
		"its id must have":    {"a b", nil},
		"panic: boom":         {"k1", func() ([]byte, error) { panic("boom") }},
		"no key has this id":  {"k1", func() ([]byte, error) { return nil, seal.ErrUnknownKey }},
		"k1: the vault is on": {"k1", func() ([]byte, error) { return nil, fault.Permanent.Mark(errors.New("the vault is on fire")) }},
	} {
		_, err := outgoing(t, newSealer(t, keys), nil)
		require.ErrorContains(t, err, want)
		require.Equal(t, fault.Outage, fault.Of(err), want)
	}
}

// A caller holds a connection, or the right to one, while it waits.
func TestCallersDoNotKeepWaitingForASourceThatFailsSlowly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var up atomic.Bool
		s := newSealer(t, faultyKeys{"k1", func() ([]byte, error) {
			if time.Sleep(time.Second); !up.Load() {
				return nil, errors.New("the vault has timed out")
			}
			return testkeys.Secret("k1"), nil
		}})
		var waited time.Duration
		for range 100 {
			began := time.Now()
			_, err := outgoing(t, s, nil)
			require.Equal(t, fault.Outage, fault.Of(err))
			waited += time.Since(began)
			time.Sleep(100 * time.Millisecond)
		}
		require.Less(t, waited, 3*time.Second)

		time.Sleep(time.Minute)
		up.Store(true)
		require.Equal(t, "k1", sealedBy(t, s), "the first caller after the outage waits for the answer")
	})
}

// Its old key may have been removed meanwhile, and then nobody could open the message.
func TestAPublisherThatWasIdleDoesNotSealWithAnOldKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		keys := testkeys.New("k1")
		s := newSealer(t, keys)
		require.Equal(t, "k1", sealedBy(t, s))
		keys.Rotate("k2")
		time.Sleep(time.Hour)
		require.Equal(t, "k2", sealedBy(t, s))

		defer keys.Hang()()
		time.Sleep(time.Hour)
		require.Equal(t, "k2", sealedBy(t, s), "in an outage the key in memory is still used")
	})
}

func BenchmarkSealer(b *testing.B) {
	s, ctx := newSealer(b, testkeys.New("k1")), b.Context()
	for _, size := range []int{256, 64 << 10} {
		plain := make([]byte, size)
		sealed, err := s.Seal(ctx, "paid", "paid", plain)
		require.NoError(b, err)
		for name, run := range map[string]func() ([]byte, error){
			"seal": func() ([]byte, error) { return s.Seal(ctx, "paid", "paid", plain) },
			"open": func() ([]byte, error) { return s.Open(ctx, "paid", sealed) },
		} {
			b.Run(fmt.Sprint(name, "/", size), func(b *testing.B) {
				for b.Loop() {
					if _, err := run(); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
