package yamlconf

import (
	"encoding"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var (
	reference = regexp.MustCompile(`\$\$\{|\$\{(?:[A-Za-z_]\w{0,199}\})?`)
	decimal   = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$`)
)

// expand replaces each ${NAME} once: a variable's own text is never expanded.
func expand(text string, env func(string) (string, bool)) (string, error) {
	var problems []string
	text = reference.ReplaceAllStringFunc(text, func(match string) string {
		switch match {
		case "$${":
			return "${"
		case "${":
			problems = append(problems, "has a ${ that is not a plain ${NAME}: fix the name, or write $${ for a literal ${")
			return ""
		}
		name := match[2 : len(match)-1]
		value, set := env(name)
		if !set {
			problems = append(problems, fmt.Sprintf("environment variable %s is not set: export it, or write $${ for a literal ${", name))
		}
		return value
	})
	if len(problems) > 0 {
		return "", errors.New(strings.Join(problems[:min(len(problems), 5)], "; "))
	}
	return text, nil
}

// setScalar lets the field's type, not YAML's guess, decide what text means, so quotes change nothing.
func setScalar(out reflect.Value, text string) (err error) {
	trimmed := strings.TrimSpace(text)
	switch target := out.Addr().Interface().(type) {
	case *string:
		*target = text
	case encoding.TextUnmarshaler:
		err = target.UnmarshalText([]byte(trimmed))
	case *time.Duration:
		*target, err = ParseDuration(trimmed)
	case *bool:
		*target, err = parseBool(trimmed)
	case *int:
		n, err := strconv.ParseInt(trimmed, 10, 32)
		if err != nil {
			return errors.New("must be a whole number in plain digits, such as 10, and at most 2147483647")
		}
		*target = int(n)
	case *float64:
		n, err := strconv.ParseFloat(trimmed, 64)
		if err != nil || !decimal.MatchString(trimmed) {
			return errors.New("must be a number, such as 2 or 1.5")
		}
		*target = n
	default:
		err = fmt.Errorf("cannot be read into a %s", out.Type())
	}
	return err
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, errors.New("must be true or false")
}
