package router

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-go/millrace/internal/testenv"
)

// writeKeyPair saves a self-signed certificate and its key.
func writeKeyPair(t *testing.T) (certFile, keyFile string) {
	t.Helper()
	save := func(kind string, der []byte, err error) string {
		require.NoError(t, err)
		path := filepath.Join(t.TempDir(), "file.pem")
		require.NoError(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return path
	}
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	cert, certErr := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, private)
	key, keyErr := x509.MarshalPKCS8PrivateKey(private)
	return save("CERTIFICATE", cert, certErr), save("PRIVATE KEY", key, keyErr)
}

func TestTLSFilesAreLoaded(t *testing.T) {
	t.Parallel()
	cert, key := writeKeyPair(t)
	loaded, err := TLSConfig{CA: cert, Cert: cert, Key: key, ServerName: "broker"}.load()
	require.NoError(t, err)
	assert.Equal(t, "broker", loaded.ServerName)
	require.Len(t, loaded.Certificates, 1)
	roots := x509.NewCertPool()
	roots.AddCert(loaded.Certificates[0].Leaf)
	assert.True(t, roots.Equal(loaded.RootCAs))
}

func TestBadTLSFilesAreNamed(t *testing.T) {
	t.Parallel()
	cert, key := writeKeyPair(t)
	_, otherKey := writeKeyPair(t)
	for want, files := range map[string]TLSConfig{
		"transport.tls.ca: open " + cert + ".gone": {CA: cert + ".gone"},
		key + " holds no PEM certificate":          {CA: key},
		"does not match":                           {Cert: cert, Key: otherKey},
		"would connect without TLS":                {CA: cert},
	} {
		cfg := Config{Service: "shop", Database: DatabaseConfig{Driver: "sqlite"}, Transport: TransportConfig{Kind: kindAMQP, URL: "amqp://127.0.0.1/", TLS: files}}
		if files.CA != cert {
			cfg.Transport.URL = "amqps://127.0.0.1/"
		}
		_, err := New(t.Context(), cfg, testenv.NewDatabase(t, "sqlite").Open(t))
		assert.ErrorContains(t, err, want)
	}
}

func TestCheckRefusesWhatTheAMQPBackendWould(t *testing.T) {
	t.Parallel()
	cfg := Config{
		Service: "shop", Database: DatabaseConfig{Driver: "sqlite", DSN: "shop.db"},
		Transport: TransportConfig{Kind: kindAMQP, URL: "amqps://127.0.0.1/", TLS: TLSConfig{CA: "on-another-machine.pem"}},
	}
	require.NoError(t, cfg.Check())
	cfg.Transport.URL += "?cacertfile=ca.pem"
	assert.ErrorContains(t, cfg.Check(), "has TLS settings in its query")
}
