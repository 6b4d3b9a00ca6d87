package seal

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"strings"
)

// Environment is the [Keys] of a config, which names an environment variable for each key.
type Environment struct {
	CurrentID string
	Variables map[string]string // by key id
}

// Current implements [Keys].
func (e Environment) Current(context.Context, string) (string, error) {
	if e.CurrentID == "" {
		return "", errors.New("the config has no encryption.current_key")
	}
	return e.CurrentID, nil
}

// Key implements [Keys]. Its errors never quote the variable's value.
func (e Environment) Key(_ context.Context, id string) ([]byte, error) {
	variable, known := e.Variables[id]
	if !known {
		return nil, fmt.Errorf("%w: add it to encryption.key_variables", ErrUnknownKey)
	}
	text := strings.TrimSpace(os.Getenv(variable))
	if text == "" {
		return nil, fmt.Errorf("the environment variable %s is not set", variable)
	}
	secret, err := base64.StdEncoding.DecodeString(text)
	if err != nil || len(secret) != keySize {
		return nil, fmt.Errorf("the environment variable %s must hold %d bytes in base64: make a key with `openssl rand -base64 %[2]d`", variable, keySize)
	}
	return secret, nil
}
