//go:build unix

package servers

import (
	"context"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/millrace-go/millrace/internal/timing"
)

//go:embed maven
var serverProjects embed.FS

// The versions are named because the defaults of an old Maven cannot compile for Java 17.
var mavenGoals = []string{
	"org.apache.maven.plugins:maven-resources-plugin:3.3.1:resources",
	"org.apache.maven.plugins:maven-compiler-plugin:3.14.1:compile",
	"org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies",
}

// A JavaProject is a compiled Maven project with the jars that it depends on.
type JavaProject struct{ java, classPath string }

// BuildJava compiles the Maven project in source and fetches its jars. The result stays in the
// user's cache directory, so Maven runs only when the source has changed.
func BuildJava(ctx context.Context, name string, source fs.FS) (JavaProject, error) {
	javac, err := JavaProgram.Path()
	if err != nil {
		return JavaProject{}, err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return JavaProject{}, err
	}
	sum, err := checksum(source)
	if err != nil {
		return JavaProject{}, err
	}
	dir := filepath.Join(cache, "millrace", "java", fmt.Sprintf("%s-%x", name, sum[:8]))
	if !exists(dir) {
		if err := buildOnce(ctx, source, dir); err != nil {
			return JavaProject{}, fmt.Errorf("build %s with Maven: %w", name, err)
		}
	}
	return JavaProject{companion(javac, "java"), filepath.Join(dir, "classes") + ":" + filepath.Join(dir, "dependency", "*")}, nil
}

func buildServer(ctx context.Context, name string) (JavaProject, error) {
	source, err := fs.Sub(serverProjects, "maven/"+name)
	if err != nil {
		return JavaProject{}, err
	}
	return BuildJava(ctx, name, source)
}

// Command returns a command line that runs a JVM with this class path, and with its files in home.
// The arguments are the JVM's options, then the main class, then its own arguments.
//
// The JVM starts quickly and uses little memory. With fullSpeed, it spends more on both to run faster.
func (j JavaProject) Command(home string, fullSpeed bool, args ...string) []string {
	tuning := []string{"-Xmx512m", "-XX:TieredStopAtLevel=1"}
	if fullSpeed {
		tuning = []string{"-Xms1g", "-Xmx1g"}
	}
	return slices.Concat([]string{
		j.java, "-cp", j.classPath, "-XX:+UseSerialGC", "-XX:-UsePerfData", "-XX:+ExitOnOutOfMemoryError",
		"-Duser.home=" + home, "-Djava.io.tmpdir=" + home, "-Djava.net.preferIPv4Stack=true",
	}, tuning, args)
}

// buildOnce makes dir appear whole or not at all. One lock covers all projects, because two
// runs of Maven can damage the local repository that they share.
func buildOnce(ctx context.Context, source fs.FS, dir string) error {
	maven, err := MavenProgram.Path()
	if err != nil {
		return err
	}
	lock, err := lockFile(ctx, filepath.Join(filepath.Dir(dir), "lock"))
	if err != nil {
		return err
	}
	defer lock.Close()
	if exists(dir) {
		return nil
	}
	work := filepath.Join(filepath.Dir(dir), "building")
	if err := os.RemoveAll(work); err != nil {
		return err
	}
	if err := os.CopyFS(work, source); err != nil {
		return err
	}
	cmd := exec.Command(maven, append([]string{"--batch-mode", "--quiet", "-DincludeScope=runtime"}, mavenGoals...)...)
	cmd.Dir = work
	cmd.Env = append(os.Environ(), "MAVEN_OPTS=-XX:+UseSerialGC -XX:TieredStopAtLevel=1 "+os.Getenv("MAVEN_OPTS"))
	if _, err := runToEnd(ctx, cmd); err != nil {
		return err
	}
	return os.Rename(filepath.Join(work, "target"), dir)
}

// lockFile waits until no other caller, in any process, holds the file. Closing it ends the lock.
func lockFile(ctx context.Context, path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return nil, err
	}
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	for {
		err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return file, nil
		}
		if errors.Is(err, syscall.EWOULDBLOCK) {
			err = timing.Sleep(ctx, 100*time.Millisecond)
		}
		if err != nil {
			return nil, errors.Join(fmt.Errorf("lock %s: %w", path, err), file.Close())
		}
	}
}

func checksum(source fs.FS) ([]byte, error) {
	hash := sha256.New()
	err := fs.WalkDir(source, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(source, path)
		_, _ = fmt.Fprintf(hash, "%q %q\n", path, content)
		return err
	})
	return hash.Sum(nil), err
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
