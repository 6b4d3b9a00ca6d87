package seal

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-go/millrace/internal/envelope"
	"github.com/millrace-go/millrace/internal/fault"
)

// The format is stored, and other languages implement it: see docs/privacy.md.
const (
	magic = "\xffMRS" // no UTF-8 text begins with this byte
	// unsalted is the first version. It has no salt, and uses the key itself, which is safe for only 2³² payloads.
	unsalted = 1
	version  = 2
	keySize  = 32
	saltSize = 24

	// These name what a derived key is for.
	forSealing = "millrace seal"
	forDigests = "millrace digest"
)

// IsSealed reports whether data claims to be sealed. Only opening it shows whether that is true.
func IsSealed(data []byte) bool { return bytes.HasPrefix(data, []byte(magic)) }

// KeyID returns the id of the key that a sealed payload names. It returns "" for plaintext, and for a header that it cannot read.
func KeyID(payload []byte) string {
	p, _ := split(payload)
	return p.keyID
}

// parts are the pieces of sealed data.
type parts struct {
	keyID string
	// header ends with the key's id, and body is the nonce, the ciphertext and the tag.
	header, salt, body []byte
}

var errDamagedHeader = fault.Permanent.Mark(errors.New("the sealed data has a damaged header: it was changed or cut short"))

func split(data []byte) (parts, error) {
	const idAt = len(magic) + 2
	if !IsSealed(data) || len(data) < idAt {
		return parts{}, errDamagedHeader
	}
	saltAt := idAt + int(data[idAt-1])
	bodyAt := saltAt
	switch found := data[len(magic)]; found {
	case unsalted:
	case version:
		bodyAt += saltSize
	default: // it is not permanent, because a deploy may be under way
		return parts{}, fmt.Errorf("the sealed data has format version %d and this program knows up to %d: it was changed, or a newer program sealed it", found, version)
	}
	if len(data) < bodyAt {
		return parts{}, errDamagedHeader
	}
	id := string(data[idAt:saltAt])
	if envelope.CheckName("key", id) != nil {
		return parts{}, errDamagedHeader
	}
	return parts{id, data[:saltAt], data[saltAt:bodyAt], data[bodyAt:]}, nil
}

// A key is ready for use, and safe for concurrent use.
type key struct {
	header, secret, digest []byte
}

func newKey(id string, secret []byte) (*key, error) {
	if len(secret) != keySize { // package aes would also take a weaker key
		return nil, fmt.Errorf("it has %d bytes, and AES-256 needs %d", len(secret), keySize)
	}
	digest, err := hkdf.Expand(sha256.New, secret, forDigests, keySize)
	return &key{slices.Concat([]byte(magic), []byte{version, byte(len(id))}, []byte(id)), bytes.Clone(secret), digest}, err
}

// cipher has a key of its own for each salt. So no key seals enough payloads for a random nonce to repeat.
func (k *key) cipher(salt []byte) (_ cipher.AEAD, err error) {
	secret := k.secret
	if len(salt) > 0 {
		if secret, err = hkdf.Expand(sha256.New, secret, forSealing+string(salt), keySize); err != nil {
			return nil, err
		}
	}
	block, err := aes.NewCipher(secret)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// additional is the data that is authenticated with the plaintext. The place is a topic, or a saga's row.
func additional(header []byte, place string) []byte { return slices.Concat(header, []byte(place)) }

func (k *key) seal(place string, plain []byte) ([]byte, error) {
	var salt [saltSize]byte
	rand.Read(salt[:])
	aead, err := k.cipher(salt[:])
	if err != nil {
		return nil, err
	}
	out := make([]byte, 0, len(k.header)+saltSize+len(plain)+aead.Overhead())
	return aead.Seal(append(append(out, k.header...), salt[:]...), nil, plain, additional(k.header, place)), nil
}

var errMismatch = errors.New("the sealed data does not open")

// open takes parts that name this key.
func (k *key) open(place string, p parts) ([]byte, error) {
	aead, err := k.cipher(p.salt)
	if err != nil {
		return nil, err
	}
	plain, err := aead.Open([]byte{}, nil, p.body, additional(p.header, place))
	if err != nil {
		return nil, fmt.Errorf("%w with key %s: it was changed, it was not sealed for %q, or its key is another with the same id", errMismatch, p.keyID, place)
	}
	return plain, nil
}
