package servers

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// A Program is an executable that the tests need.
type Program struct {
	// Package is the Debian package that provides it.
	Package string

	variable string   // names another build
	places   []string // names on PATH and patterns of full paths, best first
}

// The programs that the integration suite runs.
var (
	// On Debian the rabbitmq-server on PATH is a wrapper that insists on the system's user and data.
	RabbitMQProgram   = Program{"rabbitmq-server", "MILLRACE_RABBITMQ", []string{"/usr/lib/rabbitmq/bin/rabbitmq-server", "rabbitmq-server"}}
	MySQLProgram      = Program{"mariadb-server", "MILLRACE_MYSQLD", []string{"mariadbd", "/usr/sbin/mariadbd", "mysqld", "/usr/sbin/mysqld"}}
	PostgresProgram   = Program{"postgresql", "MILLRACE_POSTGRES", []string{"/usr/lib/postgresql/*/bin/postgres", "postgres"}}
	RedisProgram      = Program{"redis-server", "MILLRACE_REDIS", []string{"redis-server"}}
	JavaProgram       = Program{Package: "default-jdk-headless", places: []string{"javac"}}
	MavenProgram      = Program{Package: "maven", places: []string{"mvn"}}
	GoProgram         = Program{Package: "golang", places: []string{"go"}} // builds NATS
	PgBouncerProgram  = Program{Package: "pgbouncer", places: []string{"pgbouncer", "/usr/sbin/pgbouncer"}}
	ChromiumProgram   = Program{Package: "chromium", places: []string{"chromium"}}
	PromtoolProgram   = Program{Package: "prometheus", places: []string{"promtool"}}
	PrometheusProgram = Program{Package: "prometheus", places: []string{"prometheus"}}
)

// A MissingError says that a program is not installed.
type MissingError struct {
	// Package is the Debian package that provides the program.
	Package string
}

// Error names what to install.
func (e *MissingError) Error() string {
	target := "integration"
	if e.Package == JavaProgram.Package || e.Package == MavenProgram.Package {
		target = "integration-brokers"
	}
	return e.Package + " is not installed: run `make " + target + "`, which installs it"
}

// Path finds the executable, or returns a [*MissingError].
func (p Program) Path() (string, error) {
	if chosen := os.Getenv(p.variable); chosen != "" {
		path, err := exec.LookPath(chosen)
		if err != nil {
			return "", fmt.Errorf("%s: %w", p.variable, err)
		}
		return filepath.Abs(path)
	}
	for _, place := range p.places {
		if versions, _ := filepath.Glob(place); filepath.IsAbs(place) && len(versions) > 0 {
			place = slices.Max(versions)
		}
		if path, err := exec.LookPath(place); err == nil {
			return path, nil
		}
	}
	return "", &MissingError{p.Package}
}

// companion finds a tool from the same build as the executable, or else leaves it to PATH.
func companion(executable, name string) string {
	if path, err := exec.LookPath(filepath.Join(filepath.Dir(executable), name)); err == nil {
		return path
	}
	return name
}
