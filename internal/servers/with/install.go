//go:build unix

package main

import (
	_ "embed"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/millrace-go/millrace/internal/servers"
)

//go:embed install.sh
var installScript string

func programsOf(list []need) (programs []servers.Program) {
	for _, n := range list {
		programs = append(programs, n.program)
		if n.program.Package == servers.JavaProgram.Package {
			programs = append(programs, servers.MavenProgram) // which fetches the jars
		}
	}
	return programs
}

func install(list []need) error {
	var packages []string
	for _, program := range programsOf(list) {
		_, err := program.Path()
		if missing, ok := errors.AsType[*servers.MissingError](err); ok {
			packages = append(packages, missing.Package)
		} else if err != nil {
			return err
		}
	}
	if len(packages) == 0 {
		return nil
	}
	slices.Sort(packages)
	packages = slices.Compact(packages)
	names := strings.Join(packages, " ")
	if _, err := exec.LookPath("apt-get"); err != nil {
		return fmt.Errorf("install this system's equivalent of these Debian packages, and put their programs on PATH: %s", names)
	}

	log.Printf("installing Debian packages, with their services left off: %s", names)
	argv := append([]string{"sh", "-c", installScript, "install"}, packages...)
	if os.Geteuid() != 0 {
		log.Print("that needs root, so it goes through sudo")
		argv = append([]string{"sudo"}, argv...)
	}
	if err := attached(argv).Run(); err != nil {
		return fmt.Errorf("could not install %s (%w): install them as root, then run this again", names, err)
	}
	return nil
}
