package seal

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-go/millrace/internal/envelope"
)

// The format is stored, and other languages implement it: see docs/encryption.md.
const (
	magic   = "\xffMRS" // no UTF-8 text begins with this byte
	version = 1
	keySize = 32
)

// IsSealed reports whether data claims to be sealed. Only opening it shows whether that is true.
func IsSealed(data []byte) bool { return bytes.HasPrefix(data, []byte(magic)) }

// A key is ready for use, and safe for concurrent use.
type key struct {
	id     string
	header []byte
	aead   cipher.AEAD
	digest []byte
}

func newKey(id string, secret []byte) (*key, error) {
	if len(secret) != keySize { // package aes would also take a weaker key
		return nil, fmt.Errorf("it has %d bytes, and AES-256 needs %d", len(secret), keySize)
	}
	block, err := aes.NewCipher(secret)
	if err != nil {
		return nil, err
	}
	digest, err := hkdf.Expand(sha256.New, secret, "millrace digest", keySize)
	if err != nil {
		return nil, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	return &key{id, slices.Concat([]byte(magic), []byte{version, byte(len(id))}, []byte(id)), aead, digest}, err
}

// additional is the data that is authenticated with the plaintext. The place is a topic, or a saga's row.
func (k *key) additional(place string) []byte { return slices.Concat(k.header, []byte(place)) }

func (k *key) seal(place string, plain []byte) []byte {
	out := append(make([]byte, 0, len(k.header)+len(plain)+k.aead.Overhead()), k.header...)
	return k.aead.Seal(out, nil, plain, k.additional(place))
}

// open takes data whose header names this key.
func (k *key) open(place string, data []byte) ([]byte, error) {
	plain, err := k.aead.Open([]byte{}, nil, data[len(k.header):], k.additional(place))
	if err != nil {
		return nil, fmt.Errorf("the sealed data does not open with key %s: it was changed, it was not sealed for %q, or its key is another with the same id", k.id, place)
	}
	return plain, nil
}

var errDamagedHeader = errors.New("the sealed data has a damaged header: it was changed or cut short")

// KeyID returns the id of the key that a sealed payload names. It returns "" for plaintext, and for a header that it cannot read.
func KeyID(payload []byte) string {
	id, _ := readHeader(payload)
	return id
}

func readHeader(data []byte) (keyID string, err error) {
	rest, sealed := bytes.CutPrefix(data, []byte(magic))
	switch {
	case !sealed || len(rest) < 2:
		return "", errDamagedHeader
	case rest[0] != version:
		return "", fmt.Errorf("the sealed data has format version %d and this program knows only %d: it was changed, or a newer program sealed it", rest[0], version)
	}
	size, rest := int(rest[1]), rest[2:]
	if len(rest) < size || envelope.CheckName("key", string(rest[:size])) != nil {
		return "", errDamagedHeader
	}
	return string(rest[:size]), nil
}
