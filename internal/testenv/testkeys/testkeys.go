// Package testkeys is a source of keys that fails on demand.
package testkeys

import (
	"context"
	"crypto/sha256"
	"sync"

	"github.com/millrace-go/millrace/internal/seal"
)

// Keys implements router.Keys.
type Keys struct {
	mu      sync.Mutex
	current string
	secrets map[string][]byte
	failure error
	resumed chan struct{} // nil until Hang is called
	calls   int
}

// New returns a source with one key.
func New(id string) *Keys {
	return &Keys{current: id, secrets: map[string][]byte{id: Secret(id)}}
}

// Secret returns the bytes that a key has unless [Keys.Set] gives it others.
func Secret(id string) []byte {
	sum := sha256.Sum256([]byte(id))
	return sum[:]
}

func (k *Keys) locked(fn func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	fn()
}

// Set adds a key, or removes it if the secret is nil.
func (k *Keys) Set(id string, secret []byte) { k.locked(func() { k.secrets[id] = secret }) }

// Rotate adds a key, and makes it the current one.
func (k *Keys) Rotate(id string) { k.locked(func() { k.current, k.secrets[id] = id, Secret(id) }) }

// Fail makes every call return err, until it is called with nil.
func (k *Keys) Fail(err error) { k.locked(func() { k.failure = err }) }

// Hang makes every call wait until its context ends, or resume is called.
func (k *Keys) Hang() (resume func()) {
	resumed := make(chan struct{})
	k.locked(func() { k.resumed = resumed })
	return func() { close(resumed) }
}

// Calls counts the calls that have begun.
func (k *Keys) Calls() (n int) {
	k.locked(func() { n = k.calls })
	return n
}

func (k *Keys) answer(ctx context.Context, read func()) (err error) {
	var resumed chan struct{}
	k.locked(func() { resumed, k.calls = k.resumed, k.calls+1 })
	if resumed != nil {
		select {
		case <-resumed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	k.locked(func() {
		read()
		err = k.failure
	})
	return err
}

// Current implements router.Keys.
func (k *Keys) Current(ctx context.Context, _ string) (id string, err error) {
	err = k.answer(ctx, func() { id = k.current })
	return id, err
}

// Key implements router.Keys.
func (k *Keys) Key(ctx context.Context, id string) (secret []byte, err error) {
	if err = k.answer(ctx, func() { secret = k.secrets[id] }); err == nil && secret == nil {
		err = seal.ErrUnknownKey
	}
	return secret, err
}
