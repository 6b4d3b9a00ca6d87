//go:build integration && brokers

package servers_test

import (
	"crypto/tls"
	"crypto/x509"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/millrace-go/millrace/internal/servers"
)

var hello = fstest.MapFS{
	"pom.xml": {Data: []byte(`<project><modelVersion>4.0.0</modelVersion><groupId>a</groupId><artifactId>b</artifactId><version>0</version></project>`)},

	"src/main/java/Hello.java": {Data: []byte(`class Hello { public static void main(String[] args) { System.out.print("hello"); } }`)},
}

func emptyCache(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	t.Setenv("HOME", t.TempDir()) // for macOS. Maven finds its repository without it.
}

// onlyOnPath leaves PATH with these programs and no others.
func onlyOnPath(t *testing.T, programs ...string) {
	dir := t.TempDir()
	for _, program := range programs {
		path, err := exec.LookPath(program)
		require.NoError(t, err)
		require.NoError(t, os.Symlink(path, filepath.Join(dir, program)))
	}
	t.Setenv("PATH", dir)
}

func TestJavaIsBuiltOnceForAllCallers(t *testing.T) {
	emptyCache(t)
	var callers errgroup.Group
	for range 3 {
		callers.Go(func() error {
			_, err := servers.BuildJava(t.Context(), "hello", hello)
			return err
		})
	}
	require.NoError(t, callers.Wait())

	onlyOnPath(t, "javac", "java") // so that running Maven again would fail
	project, err := servers.BuildJava(t.Context(), "hello", hello)
	require.NoError(t, err)
	argv := project.Command(t.TempDir(), false, "Hello")
	out, err := exec.CommandContext(t.Context(), argv[0], argv[1:]...).Output()
	require.NoError(t, err)
	assert.Equal(t, "hello", string(out))
}

func TestAMissingJavaOrMavenIsNamed(t *testing.T) {
	emptyCache(t)
	for want, programs := range map[string][]string{"default-jdk-headless": nil, "maven": {"javac"}} {
		t.Run(want, func(t *testing.T) {
			onlyOnPath(t, programs...)
			_, err := servers.StartKafka(t.Context(), servers.KafkaOptions{})
			var missing *servers.MissingError
			require.ErrorAs(t, err, &missing)
			assert.Equal(t, want, missing.Package)
		})
	}
}

func TestKafkaComesBackWithItsTLSListener(t *testing.T) {
	t.Parallel()
	k, err := servers.StartKafka(t.Context(), servers.KafkaOptions{TLS: true, ClientCertificates: true})
	require.NoError(t, err)
	stopAtEnd(t, k)
	crash(t, k.Server)

	ca, err := os.ReadFile(k.CAFile)
	require.NoError(t, err)
	roots := x509.NewCertPool()
	require.True(t, roots.AppendCertsFromPEM(ca))
	config := &tls.Config{RootCAs: roots, MaxVersion: tls.VersionTLS12} // in 1.3, a refusal comes only after the handshake
	_, err = tls.Dial("tcp", k.TLSAddr, config)
	require.Error(t, err, "a client without a certificate got in")

	cert, err := tls.LoadX509KeyPair(k.CertFile, k.KeyFile)
	require.NoError(t, err)
	config.Certificates = []tls.Certificate{cert}
	conn, err := tls.Dial("tcp", k.TLSAddr, config)
	require.NoError(t, err)
	require.NoError(t, conn.Close())
}

func TestRocketMQComesBackAndListensForNoReplica(t *testing.T) {
	t.Parallel()
	// With this port taken, a broker that listens for replicas, on every interface, cannot start.
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	_, port, err := net.SplitHostPort(taken.Addr().String())
	require.NoError(t, err)
	r, err := servers.StartRocketMQ(t.Context(), servers.RocketMQOptions{Properties: "haListenPort=" + port})
	require.NoError(t, err)
	stopAtEnd(t, r)

	crash(t, r.NameServer)
	crash(t, r.Server)
}
