package compat_test

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	helpCommands = regexp.MustCompile(`(?s)\nAvailable Commands:\n(.*?)\n\n`)
	helpFlag     = regexp.MustCompile(`(?m)^  (?:(-\w), |    )(--[\w-]+)( \S)?`)
)

func TestReleasedCommandsAndFlagsRemain(t *testing.T) {
	binary := filepath.Join(t.TempDir(), "millrace")
	output(t, "go", "build", "-o", binary, "../../cmd/millrace")
	keepsAll(t, "cli.txt", usage(t, binary, "millrace"))
}

// usage lists a command, its flags and all the commands below it, as --help shows them.
func usage(t *testing.T, binary, command string) []string {
	help := output(t, binary, append(strings.Fields(command)[1:], "--help")...)
	lines := []string{command}
	for _, match := range helpFlag.FindAllStringSubmatch(help, -1) {
		short, long, value := match[1], match[2], ""
		if match[3] != "" {
			value = " VALUE"
		}
		lines = append(lines, command+" "+long+value)
		if short != "" {
			lines = append(lines, command+" "+long+" is also "+short)
		}
	}
	if section := helpCommands.FindStringSubmatch(help); section != nil {
		for line := range strings.Lines(section[1]) {
			lines = append(lines, usage(t, binary, command+" "+strings.Fields(line)[0])...)
		}
	}
	return lines
}
